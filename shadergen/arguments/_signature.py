"""Checks a call's keywords against a shader's interface, and packs its push constants."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from shadergen.arguments._arrays import DeviceBuffer, DeviceImage, as_array, as_shared_array, image_layout, is_image
from shadergen.arguments._blocks import disagreement, pack
from shadergen.arguments._formats import IMAGE_AXES, IMAGE_FORMATS, SCALARS, scalar_dtype
from shadergen.base.errors import ArgumentError, listed, suggest
from shadergen.manifest import Binding, Interface, Manifest, Member, Needs, Variant, pack_scalar

_BYTES = np.dtype(np.uint8)


def unrunnable(manifest: Manifest, variant: Variant) -> str | None:
    """Why no call can be made to a variant, whatever the device."""
    interface = manifest.interfaces[variant.interface]
    if interface.stage != "comp":
        return f"it is a {interface.stage} shader, and only compute shaders run"
    for binding in (binding for binding in interface.bindings if binding.used):
        if not binding.kind.endswith(("buffer", "image", "sampler")):
            return f"{binding.name} is of kind {binding.kind}, and only buffers, images and samplers can be bound"
        if is_image(binding) and binding.dimension not in IMAGE_AXES:
            return f"{binding.name} is a {binding.dimension} image, and only 1d, 2d and 3d images can be bound"
        if binding.format and binding.format not in IMAGE_FORMATS:
            return f"{binding.name} has the format {binding.format}, which no NumPy array holds"
    return None


def uses_addresses(needs: Needs) -> bool:
    return "PhysicalStorageBufferAddresses" in needs.capabilities


def element_types(binding: Binding) -> list[np.dtype[Any]]:
    """The types that the binding's aliases hold. Empty if anything goes, as for structs."""
    names = (binding.element, *binding.alias_elements)
    return [scalar_dtype(name) for name in names] if SCALARS.issuperset(names) else []


class Addressed(NamedTuple):
    """An array or buffer whose address belongs in the push constants."""

    name: str
    offset: int
    value: Any


def descriptor_name(binding: Binding, element: int) -> str:
    return binding.name if binding.count == 1 else f"{binding.name}[{element}]"


class Bound(NamedTuple):
    """What one descriptor refers to: an array, or a device buffer or image."""

    name: str  # such as "src", or "src[2]" in an array of descriptors
    binding: Binding
    value: Any


class Call(NamedTuple):
    bound: list[Bound]  # in the order of the used bindings and their elements. Samplers take no value.
    push: bytearray
    addressed: list[Addressed]
    packed: dict[str, tuple[tuple[Member, ...], Any]]  # by descriptor: the layout and the value, if it was packed


class Signature:
    def __init__(self, name: str, interface: Interface, needs: Needs | None = None) -> None:
        self._name, self._interface = name, interface
        self._takes_addresses = bool(needs and uses_addresses(needs))
        bindings = [binding for binding in interface.bindings if binding.kind != "sampler"]
        self.bindings = {alias: b for b in bindings for alias in (b.name, *b.aliases)}
        self.members = {member.name: member for member in interface.push_constants}
        self._types = {binding.name: element_types(binding) for binding in bindings}
        self._used = [binding for binding in bindings if binding.used]
        self._required = [binding.name for binding in self._used]
        self._required += [member.name for member in interface.push_constants if member.used and interface.push_used]
        self._arrays = {alias for alias, binding in self.bindings.items() if binding.count != 1}
        self._agreed: set[tuple[str, np.dtype[Any]]] = set()

    def by_descriptor(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """An array of descriptors takes a list. This gives each item a keyword of its own, such as "src[2]"."""
        spread = {}
        for keyword, value in arguments.items():
            if keyword not in self._arrays:
                spread[keyword] = (
                    value[0] if isinstance(value, list) and self._is_array_of_one(keyword, value) else value
                )
            elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 1):
                spread |= {f"{keyword}[{n}]": item for n, item in enumerate(value)}
            elif self.bindings[keyword].used:
                raise ArgumentError(f"{keyword} is an array of descriptors, so it takes a list, with an item for each")
        return spread

    def _is_array_of_one(self, keyword: str, value: list[Any]) -> bool:
        """The manifest gives an array of one descriptor the same count as a lone descriptor."""
        binding = self.bindings.get(keyword)
        return bool(
            binding and len(value) == 1 and not np.isscalar(value[0]) and not _layout_to_pack(binding, keyword, value)
        )

    def descriptor(self, keyword: str) -> tuple[Binding, int] | None:
        """The binding, and the element of it, that a keyword of `by_descriptor` names."""
        if keyword in self.bindings:
            return self.bindings[keyword], 0
        found = re.fullmatch(r"(.+)\[(\d+)\]", keyword)
        is_element = found and (found[1] in self._arrays or (found[1] in self.bindings and found[2] == "0"))
        return (self.bindings[found[1]], int(found[2])) if found and is_element else None

    def bind(self, arguments: Mapping[str, Any]) -> Call:
        call, given = Call([], bytearray(self._interface.push_bytes), [], {}), dict[str, dict[int, Bound | None]]()
        try:
            for keyword, value in self.by_descriptor(arguments).items():
                if member := self.members.get(keyword):
                    self._pack(call, member.offset, member, value, keyword, 0)
                    given[keyword] = {}
                elif found := self.descriptor(keyword):
                    binding, element = found
                    name, elements = descriptor_name(binding, element), given.setdefault(binding.name, {})
                    if element in elements:
                        raise ArgumentError(f"{keyword} names the buffer {name}, which is already given")
                    elements[element] = self._bound(call, name, binding, keyword, value) if binding.used else None
                else:
                    raise ArgumentError(
                        f"unknown argument {keyword!r}", hint=suggest(keyword, [*self.bindings, *self.members])
                    )
            if missing := [name for name in self._required if name not in given]:
                raise ArgumentError(f"missing {listed(missing)}", hint=f"it takes {listed(self._required, 40)}")
            for binding in self._used:
                call.bound.extend(self._in_order(binding, given[binding.name]))
        except ArgumentError as error:
            raise ArgumentError(f"{self._name}: {error.message}", hint=error.hint) from None
        return call

    def _in_order(self, binding: Binding, elements: Mapping[int, Any]) -> list[Bound]:
        """An array with no size takes any number of descriptors."""
        if binding.count == 1:
            return [elements[0]]
        count = max(binding.count, max(elements) + 1)
        if count > binding.count > 0:
            raise ArgumentError(f"{binding.name} is an array of {binding.count} descriptors, not {count}")
        if len(elements) < count:
            absent = next(n for n in range(count) if n not in elements)
            raise ArgumentError(f"missing {descriptor_name(binding, absent)}")
        return [elements[n] for n in range(count)]

    def _bound(self, call: Call, name: str, binding: Binding, keyword: str, value: Any) -> Bound:
        if not isinstance(value, DeviceBuffer | np.ndarray):
            value = as_array(value) if binding.access == "read" else as_shared_array(value)
            if layout := _layout_to_pack(binding, keyword.partition("[")[0], value):
                call.packed[name], value = (layout, value), pack(name, layout, value)
        kind, noun = (DeviceImage, "image") if is_image(binding) else (DeviceBuffer, "buffer")
        if not isinstance(value, kind | np.ndarray) or value.dtype.hasobject:
            raise ArgumentError(f"{name} must be a NumPy array or a device {noun}, not {type(value).__name__}")
        if binding.dimension:
            image_layout(binding, value.shape, value.dtype, getattr(value, "format", None))
        else:
            self._check_buffer(binding, value)
        return Bound(name, binding, value)

    def _check_buffer(self, binding: Binding, value: Any) -> None:
        name, dtype, types = binding.name, value.dtype, self._types[binding.name]
        if dtype.names and binding.members and (name, dtype) not in self._agreed:
            layouts = [disagreement(members, dtype) for members in (binding.members, *binding.alias_members)]
            if not types and all(layouts):
                raise ArgumentError(f"{name} is not laid out as the shader's struct is", hint=layouts[0])
            self._agreed.add((name, dtype))
        if types and dtype not in types and dtype != _BYTES:
            holds = " or ".join(
                f"{e} ({t})" for e, t in zip((binding.element, *binding.alias_elements), types, strict=True)
            )
            raise ArgumentError(f"{name} holds {holds}, not {dtype}", hint="convert it, or pass its bytes as uint8")
        if types and len(value.shape) > 1 and dtype != _BYTES:
            _check_rows(binding, value)
        if value.nbytes < binding.min_bytes:
            raise ArgumentError(f"{name} has {value.nbytes} bytes; the shader's block needs {binding.min_bytes}")
        if binding.reads_length and not value.nbytes:
            raise ArgumentError(f"{name} is empty, but the shader asks for its length, and Vulkan cannot bind 0 bytes")

    def _pack(self, call: Call, at: int, member: Member, value: Any, path: str, depth: int) -> None:
        if type(value) not in (int, float):
            value = as_shared_array(value)
            if self._is_address(member, value, depth):
                call.addressed.append(Addressed(path, at, value))
                return
        if depth < len(member.shape):
            count = member.shape[depth]
            if _length(value) != count:
                raise ArgumentError(f"{path} takes {count} values, not {value!r}")
            for index, item in enumerate(value):
                self._pack(call, at + index * member.strides[depth], member, item, f"{path}[{index}]", depth + 1)
        elif member.members:
            names = [part.name for part in member.members]
            if not isinstance(value, Mapping) or set(value) != set(names):
                raise ArgumentError(f"{path} takes a mapping with the keys {listed(names, 40)}, not {value!r}")
            for part in member.members:
                self._pack(call, at + part.offset, part, value[part.name], f"{path}.{part.name}", 0)
        else:
            try:
                data = pack_scalar(member.type, value)
            except ValueError as error:
                raise ArgumentError(f"{path}: {error}") from None
            call.push[at : at + len(data)] = data

    def _is_address(self, member: Member, value: Any, depth: int) -> bool:
        """A uvec2 may hold an address too. Two integers are taken as its two halves."""
        if not isinstance(value, DeviceBuffer) and not (isinstance(value, np.ndarray) and value.ndim):
            return False
        if member.type in ("u64", "i64"):
            return depth == len(member.shape)
        is_pair = isinstance(value, np.ndarray) and value.shape == (2,) and value.dtype.kind in "iu"
        return self._takes_addresses and (member.type, member.shape[depth:]) == ("u32", (2,)) and not is_pair


def _layout_to_pack(binding: Binding, keyword: str, value: Any) -> tuple[Member, ...]:
    """The block's members, if `value` gives them one by one. A plain runtime array takes only an array."""
    members = next((m for m in binding.alias_members if m and m[0].name == keyword), binding.members)
    if isinstance(value, Mapping):
        return members
    is_small = len(members) == 1 and bool(members[0].members or all(members[0].shape))
    return members if is_small and isinstance(value, list | tuple | int | float | np.generic) else ()


def _check_rows(binding: Binding, value: Any) -> None:
    """Rows of three floats for a vec3[] look right, but the shader steps over four."""
    if len(binding.members) == 1 and not binding.alias_members and value.shape[1:] == binding.members[0].shape[1:]:
        stride, row = binding.members[0].strides[0], value.nbytes // max(value.shape[0], 1)
        if value.shape[0] > 1 and binding.members[0].shape[0] in (0, value.shape[0]) and row != stride:
            hint = f"pad each row, or have it packed: {binding.name}={{{binding.members[0].name!r}: array}}"
            raise ArgumentError(
                f"{binding.name} has rows of {row} bytes, but the shader's stride is {stride}", hint=hint
            )


def _length(value: Any) -> int | None:
    is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
    return len(value) if is_sequence else None
