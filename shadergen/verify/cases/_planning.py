"""Checks a case against the shader's interface, and makes its plan."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import (
    IMAGE_FORMATS,
    Call,
    Signature,
    Specialization,
    as_array,
    as_bytes,
    descriptor_name,
    dtype_fields,
    element_types,
    fields,
    image_layout,
    is_float,
    occupied,
    pack,
    unrunnable,
)
from shadergen.base.errors import ArgumentError
from shadergen.emulator import ADDRESS_STEP, Descriptor, Dispatch, Resource, Robust, Sampler, Storage
from shadergen.manifest import Binding, Member
from shadergen.verify.cases._case import Case, Expect, is_by_member
from shadergen.verify.cases._plan import ANY_COUNT, Bytes, Plan, Slot, groups_of


def poisoned(like: NDArray[Any]) -> NDArray[Any]:
    """An array that differs from `like` in every element, so that one never written cannot pass."""
    if is_float(like.dtype):
        poison = np.full(like.shape, np.nan, like.dtype)
        poison[np.isnan(like)] = 123
        return poison
    flipped: Bytes = as_bytes(like) ^ np.uint8(0xA5)
    return flipped.view(like.dtype).reshape(like.shape)


class _Arguments:
    """A case's `args`, joined by the first contents of its outputs and scratch."""

    def __init__(self, specialized: Specialization, case: Case) -> None:
        manifest, variant, _ = specialized
        needs = manifest.needs[variant.needs]
        self._signature = signature = Signature(variant.name, manifest.interfaces[variant.interface], needs)
        self.values = dict(signature.by_descriptor(case.args))
        self._keywords = {self._named(keyword)[0]: keyword for keyword in self.values}
        self.slots: dict[str, Slot] = {}  # of the outputs and scratch, by their descriptor's own name
        for role, given in (("scratch", case.scratch), ("output", case.outputs)):
            for keyword, value in signature.by_descriptor(given).items():
                is_shape = isinstance(value, tuple)
                initial = poisoned(np.zeros(*value)) if is_shape else as_array(value)
                self._add(keyword, initial, role=role, unwritten=is_shape)
        expected = signature.by_descriptor(case.expected)
        for keyword, value in expected.items():
            self._add_expected(keyword, _with_bounds(value, case, expected), needs.capabilities)

    def _named(self, keyword: str) -> tuple[str, Binding | None]:
        found = self._signature.descriptor(keyword)
        return (descriptor_name(*found), found[0]) if found else (keyword, None)

    def _add(self, keyword: str, initial: Any, **facts: Any) -> None:
        name, binding = self._named(keyword)
        if name in self.slots:
            raise ArgumentError(f"{keyword} stands in more than one of expected, outputs and scratch")
        if facts["role"] == "output" and name in self._keywords:  # it is updated in place
            initial, facts["unwritten"] = self.values[self._keywords[name]], False
        self.values[self._keywords.get(name, keyword)] = initial
        self.slots[name] = Slot(name, binding, initial, **facts)

    def _add_expected(self, keyword: str, expect: Expect, capabilities: tuple[str, ...]) -> None:
        (name, binding), layout = self._named(keyword), tuple[Member, ...]()
        if is_by_member(expect.array):
            if not (binding and binding.members):
                raise ArgumentError(f"{keyword} is not a block, so what is expected must be an array")
            layout, expect = binding.members, replace(expect, array=pack(keyword, binding.members, expect.array))
        array = np.asarray(expect.array)
        if name not in self._keywords:
            with np.errstate(over="ignore", invalid="ignore"):
                array = poisoned(array.astype(_output_type(keyword, binding, array.dtype, capabilities), copy=False))
        self._add(keyword, array, role="output", unwritten=True, expect=expect, layout=layout)

    def call(self) -> Call:
        return self._signature.bind(self.values)


def call_for(specialized: Specialization, case: Case) -> Call:
    """For running a case without judging it. Its arrays may then lie on a device already."""
    return _Arguments(specialized, case).call()


def plan_case(specialized: Specialization, case: Case, spirv: bytes) -> Plan:
    manifest, variant, constants = with_case_settings(specialized, case)
    if reason := unrunnable(manifest, variant):
        raise ArgumentError(reason)
    interface, arguments = manifest.interfaces[variant.interface], _Arguments(specialized, case)
    call, special = arguments.call(), arguments.slots
    given = [*call.bound, *((name, None, value) for name, _, value in call.addressed)]
    slots = [
        replace(special.pop(name), initial=value) if name in special else Slot(name, binding, value)
        for name, binding, value in given
    ]
    unbound = [replace(slot, initial=np.asarray(slot.initial)) for slot in special.values() if slot.role == "output"]
    for slot in (*slots, *unbound):
        _check_size(slot)
    bindings: dict[tuple[int, int], list[Descriptor]] = {}
    for slot in slots[: len(call.bound)]:
        assert slot.binding
        bindings.setdefault((slot.binding.set, slot.binding.binding), []).append(_resource(slot))
    samplers = (binding for binding in interface.bindings if binding.used and binding.kind == "sampler")
    bindings |= {(binding.set, binding.binding): [Sampler()] * (binding.count or 1) for binding in samplers}
    addressed = dict(enumerate(map(_resource, slots[len(call.bound) :]), 1))
    offsets = [address.offset for address in call.addressed]
    for number, offset in enumerate(offsets, 1):
        call.push[offset : offset + 8] = (number * ADDRESS_STEP).to_bytes(8, "little")
    groups = groups_of(variant, case, ANY_COUNT)  # a malformed grid is the case's fault, and not a limit of an executor
    names = interface.variables, interface.push_constants, interface.entry
    dispatch = Dispatch(spirv, groups, bindings, bytes(call.push), constants, addressed, *names)
    return Plan(case, manifest, variant, dispatch, slots, unbound, offsets, Robust(reads=variant.robust))


def with_case_settings(specialized: Specialization, case: Case) -> Specialization:
    """The variant, with the `widths` and `robust` of the case."""
    variant = specialized.variant
    widths = tuple(case.widths) if case.widths and not variant.wave else variant.widths
    variant = msgspec.structs.replace(variant, widths=widths, robust=variant.robust or case.robust)
    return specialized._replace(variant=variant)


def _resource(slot: Slot) -> Resource:
    data, binding = as_bytes(slot.initial), slot.binding
    resource = Resource(slot.name, Storage.unwritten(data) if slot.unwritten else Storage(data))
    resource.itemsize = slot.initial.itemsize
    resource.members, resource.alias_members = (binding.members, binding.alias_members) if binding else ((), ())
    resource.output = slot.role != "scratch" and (_counted_bytes(slot) if slot.role == "output" else True)
    if binding and binding.dimension:
        resource.format, resource.extent = image_layout(binding, slot.initial.shape, slot.initial.dtype)
    return resource


def _counted_bytes(slot: Slot) -> Any:
    """Which bytes of an output must be defined: not padding, and not what the case masks out."""
    counted: bool | NDArray[np.bool_] = True
    array, binding = slot.initial, slot.binding
    if array.dtype.names:
        counted = np.tile(occupied(dtype_fields(array.dtype), array.itemsize), array.size)
    if binding and binding.members and not binding.alias_members:
        may_have_padding = binding.element == "struct" or any(len(m.shape) > 1 for m in binding.members)
        if may_have_padding:
            counted = counted & occupied(fields(binding.members), array.nbytes)
    if slot.expect and slot.expect.mask is not None and not slot.layout:
        with contextlib.suppress(ValueError):  # comparing reports a mask that does not fit
            mask = np.broadcast_to(np.asarray(slot.expect.mask, bool), np.atleast_1d(slot.expect.array).shape)
            counted = counted & mask.reshape(-1).repeat(array.itemsize)
    return counted


def _check_size(slot: Slot) -> None:
    if slot.expect:
        have, want = (slot.initial.nbytes if slot.layout else slot.initial.size), np.size(slot.expect.array)
        if have != want:
            raise ArgumentError(
                f"{slot.name} has {have} {'bytes' if slot.layout else 'elements'}, but {want} are expected"
            )


def _output_type(
    name: str, binding: Binding | None, expected: np.dtype[Any], capabilities: tuple[str, ...]
) -> np.dtype[Any]:
    """The type to allocate an output in: the shader's own, where the reference is given in a wider one."""
    if binding and binding.dimension:
        if binding.format:
            return IMAGE_FORMATS[binding.format].dtype
        return np.dtype(binding.sampled_type[0] + "4") if expected.itemsize == 8 else expected
    types = element_types(binding) if binding else []
    if not types and expected == np.float64 and "Float64" not in capabilities:
        if not binding and not any("16" in capability for capability in capabilities):
            return np.dtype(np.float32)  # an address does not say what it points to, but nothing else is possible
        holds = (
            "holds structs, so what is expected must have their type" if binding else "must be expected in its own type"
        )
        raise ArgumentError(f"{name} {holds}, not float64")
    if expected in types or expected == np.uint8 or expected.names:
        return expected
    narrower = (t for t in types if is_float(t) == is_float(expected) and t.itemsize < expected.itemsize)
    return next(narrower, expected) if expected.kind != "c" else expected


def _as_expect(value: Any) -> Expect:
    return value if isinstance(value, Expect) else Expect(value)


def _with_bounds(value: Any, case: Case, expected: Mapping[str, Any]) -> Expect:
    """Gives an expected array the case's bounds, unless it has its own.

    In a case that also expects floats, integers such as indices get only `atol`.
    """
    own = _as_expect(value)
    if (own.rtol, own.atol, own.rel_l2) != (None, None, None):
        return own
    has_floats = any(is_float(np.asarray(_as_expect(other).array).dtype) for other in expected.values())
    if has_floats and np.asarray(own.array).dtype.kind in "iu":
        return Expect(own.array, atol=case.atol, mask=own.mask)
    return Expect(own.array, case.rtol, case.atol, case.rel_l2, own.mask)
