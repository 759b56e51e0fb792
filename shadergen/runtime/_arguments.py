"""Checks a call's keywords against a shader's interface, and packs its push constants."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shadergen._errors import ArgumentError, listed, suggest
from shadergen._values import pack_scalar
from shadergen.manifest import SCALAR_CODES, Binding, Interface, Manifest, Member, Scalar, Variant

_BYTES = np.dtype(np.uint8)


def unrunnable(manifest: Manifest, variant: Variant) -> str | None:
    """What about a variant this runtime cannot do, whatever the device."""
    interface = manifest.interfaces[variant.interface]
    if interface.stage != "comp":
        return f"it is a {interface.stage} shader, and only compute shaders run"
    for binding in interface.bindings:
        if binding.used and binding.kind not in ("storage_buffer", "uniform_buffer"):
            return f"{binding.name} is of kind {binding.kind}, and only buffers can be bound"
        if binding.used and binding.count != 1:
            return f"{binding.name} is a descriptor array, and only single buffers can be bound"
    if "PhysicalStorageBufferAddresses" in manifest.needs[variant.needs].capabilities:
        return "it uses buffer references, and only descriptors can be bound"
    return None


def element_types(binding: Binding) -> list[np.dtype[Any]]:
    """The types that the binding's aliases hold. Empty if anything goes, as for structs."""
    names = (binding.element, *binding.alias_elements)
    return [np.dtype(SCALAR_CODES[name]) for name in names] if set(names) <= SCALAR_CODES.keys() else []


def constants_for(manifest: Manifest, variant: Variant, given: Mapping[str, Any]) -> dict[str, Scalar]:
    """The variant's constants, with the values that the caller gives for those that it may set."""
    settable = manifest.kernels[variant.kernel].settable
    types = {constant.name: constant.type for constant in manifest.interfaces[variant.interface].constants}
    for name, value in given.items():
        if name not in settable or name not in types:
            message = f"{variant.kernel} has no constant {name!r} that the caller sets"
            raise ArgumentError(message, hint=suggest(name, settable))
        try:
            pack_scalar(types[name], value)
        except ValueError as error:
            raise ArgumentError(f"{variant.name}: constant {name}: {error}") from None
    return variant.constants | {name: np.asarray(value).item() for name, value in given.items()}


class Signature:
    def __init__(self, name: str, interface: Interface) -> None:
        self._name, self._interface = name, interface
        self.bindings = {alias: b for b in interface.bindings for alias in (b.name, *b.aliases)}
        self._members = {member.name: member for member in interface.push_constants}
        self._types = {binding.name: element_types(binding) for binding in interface.bindings}
        self._used = [binding for binding in interface.bindings if binding.used]
        self._required = [binding.name for binding in self._used] + list(self._members) * interface.push_used

    def bind(self, arguments: Mapping[str, Any]) -> tuple[list[tuple[Binding, Any]], bytes]:
        """Each used binding with its argument, and the push constants."""
        given: dict[str, Any] = {}
        push = bytearray(self._interface.push_bytes)
        for keyword, value in arguments.items():
            if binding := self.bindings.get(keyword):
                if binding.name in given:
                    raise self._error(f"{keyword} names the buffer {binding.name}, which is already given")
                self._check(binding, value)
                given[binding.name] = value
            elif member := self._members.get(keyword):
                self._pack(push, member.offset, member, value, keyword, 0)
                given[keyword] = value
            else:
                raise self._error(f"unknown argument {keyword!r}", suggest(keyword, [*self.bindings, *self._members]))
        if missing := [name for name in self._required if name not in given]:
            raise self._error(f"missing {listed(missing)}", f"it takes {listed(self._required, 40)}")
        return [(binding, given[binding.name]) for binding in self._used], bytes(push)

    def _check(self, binding: Binding, value: Any) -> None:
        dtype, name = getattr(value, "dtype", None), binding.name
        if not isinstance(dtype, np.dtype) or dtype.hasobject or isinstance(value, np.generic):
            raise self._error(f"{name} must be a NumPy array or a device buffer, not {type(value).__name__}")
        types = self._types[name]
        if types and dtype not in types and dtype != _BYTES:
            holds = " or ".join(
                f"{e} ({t})" for e, t in zip((binding.element, *binding.alias_elements), types, strict=True)
            )
            raise self._error(f"{name} holds {holds}, not {dtype}", "convert it, or pass its bytes as uint8")
        if value.nbytes < binding.min_bytes:
            raise self._error(f"{name} has {value.nbytes} bytes; the shader's block needs {binding.min_bytes}")

    def _pack(self, push: bytearray, at: int, member: Member, value: Any, path: str, depth: int) -> None:
        if depth < len(member.shape):
            count = member.shape[depth]
            if _length(value) != count:
                raise self._error(f"{path} takes {count} values, not {value!r}")
            for index, item in enumerate(value):
                self._pack(push, at + index * member.strides[depth], member, item, f"{path}[{index}]", depth + 1)
        elif member.members:
            names = [part.name for part in member.members]
            if not isinstance(value, Mapping) or set(value) != set(names):
                raise self._error(f"{path} takes a mapping with the keys {listed(names, 40)}, not {value!r}")
            for part in member.members:
                self._pack(push, at + part.offset, part, value[part.name], f"{path}.{part.name}", 0)
        else:
            try:
                data = pack_scalar(member.type, value)
            except ValueError as error:
                raise self._error(f"{path}: {error}") from None
            push[at : at + len(data)] = data

    def _error(self, message: str, hint: str | None = None) -> ArgumentError:
        return ArgumentError(f"{self._name}: {message}", hint=hint)


def _length(value: Any) -> int | None:
    is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
    return len(value) if is_sequence else None
