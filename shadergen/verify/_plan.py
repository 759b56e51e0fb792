"""Turns a case into what either executor takes: one checked dispatch, and the first contents of its resources."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import IMAGE_FORMATS, as_bytes, is_float
from shadergen.base.errors import ArgumentError
from shadergen.manifest import Binding, Manifest, Member, Scalar, Variant, is_allowed
from shadergen.runtime import Signature, Specialization, as_array, element_types, pack
from shadergen.targets import checked_groups, workgroups
from shadergen.verify._case import Case, Expect, is_by_member

Bytes = NDArray[np.uint8]
Groups = tuple[int, int, int]
ANY_COUNT = (2**32 - 1,) * 3  # a maxComputeWorkGroupCount that limits nothing


class CannotRun(Exception):
    """An executor declines a case. It is counted as skipped."""


@dataclass(frozen=True)
class Slot:
    """One resource. An input must not change; an output is compared with `expect`, or else with other runs."""

    name: str
    binding: Binding | None  # None if it is passed by its address
    push_offset: int  # of that address
    initial: NDArray[Any]
    role: Literal["input", "output", "scratch"] = "input"
    unwritten: bool = False  # `initial` is only a pattern that shows what the shader left alone
    expect: Expect | None = None
    layout: tuple[Member, ...] = ()  # if `expect` was given member by member, and now holds packed bytes

    @property
    def is_image(self) -> bool:
        return bool(self.binding and self.binding.dimension)


@dataclass(frozen=True)
class Plan:
    case: Case
    manifest: Manifest
    variant: Variant  # with the sizes that the case's constants give
    constants: dict[int, Scalar]
    push: bytes
    slots: list[Slot]
    unbound: list[Slot]  # outputs that the module never touches

    @property
    def never_written(self) -> list[Slot]:
        """The unbound outputs that had elements to write."""
        return [slot for slot in self.unbound if slot.unwritten and slot.initial.size]

    def allows(self, kind: str, names: Sequence[str]) -> bool:
        """Whether an `allow` of the kernel file matches such a finding."""
        rules, interface = self.manifest.kernels[self.variant.kernel], self.manifest.interfaces[self.variant.interface]
        return is_allowed(kind, names, rules.allow, interface)

    def groups(self, limit: Groups) -> Groups:
        if self.case.groups is not None:
            return checked_groups(self.variant, self.case.groups, limit)
        return workgroups(self.variant, self.case.grid, limit)

    @cached_property
    def inputs_digest(self) -> str:
        """The same for two plans whose outputs should agree, even if their variants dispatch differently."""
        members = {member.name for member in self.manifest.interfaces[self.variant.interface].push_constants}
        scalars = {name: value for name, value in self.case.args.items() if name in members and np.size(value) <= 64}
        arrays = [
            slot.initial
            for slot in sorted(self.slots, key=lambda slot: slot.name)
            if slot.role != "scratch" and not slot.unwritten
        ]
        return _digest([repr(sorted(scalars.items())), *arrays])

    @cached_property
    def digest(self) -> str:
        """Covers everything that a verdict on the case depends on."""
        case, variant = self.case, self.variant
        facts = variant.interface, variant.tile, variant.fold, variant.robust, self.constants, self.push
        parts: list[Any] = [repr((facts, self.groups(ANY_COUNT), case.grid is None, case.rtol, case.atol, case.rel_l2))]
        for slot in (*self.slots, *self.unbound):
            parts += [repr((slot.name, slot.push_offset, slot.role, slot.unwritten)), slot.initial]
            if expect := slot.expect:
                parts += [
                    repr((expect.rtol, expect.atol, expect.rel_l2)),
                    expect.array,
                    () if expect.mask is None else expect.mask,
                ]
        return _digest(parts)


def _digest(parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for array in map(np.asarray, parts):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(as_bytes(array).data)
    return digest.hexdigest()


def poisoned(like: NDArray[Any]) -> NDArray[Any]:
    """An array that differs from `like` in every element, so that one never written cannot pass."""
    if is_float(like.dtype):
        poison = np.full(like.shape, np.nan, like.dtype)
        poison[np.isnan(like)] = 123
        return poison
    flipped: Bytes = as_bytes(like) ^ np.uint8(0xA5)
    return flipped.view(like.dtype).reshape(like.shape)


def plan_case(specialized: Specialization, case: Case) -> Plan:
    manifest, variant, constants = specialized
    if case.widths and not variant.wave:
        variant = msgspec.structs.replace(variant, widths=tuple(case.widths))
    if case.robust:
        variant = msgspec.structs.replace(variant, robust=True)
    needs = manifest.needs[variant.needs]
    signature = Signature(variant.name, manifest.interfaces[variant.interface], needs)

    def canonical(name: str) -> str:
        return signature.bindings[name].name if name in signature.bindings else name

    arguments = dict(case.args)
    keywords = {canonical(name): name for name in arguments}
    special: dict[str, Slot] = {}  # the outputs and scratch, by their binding's own name

    def add(name: str, initial: Any, **facts: Any) -> None:
        if canonical(name) in special:
            raise ArgumentError(f"{name} stands in more than one of expected, outputs and scratch")
        if facts["role"] == "output" and canonical(name) in keywords:  # it is updated in place
            facts["unwritten"] = False
        else:
            arguments[keywords.get(canonical(name), name)] = initial
        special[canonical(name)] = Slot(canonical(name), signature.bindings.get(name), 0, initial, **facts)

    for role, given in (("scratch", case.scratch), ("output", case.outputs)):
        for name, value in given.items():
            is_shape = isinstance(value, tuple)
            add(name, poisoned(np.zeros(*value)) if is_shape else as_array(value), role=role, unwritten=is_shape)
    for name, value in case.expected.items():
        binding, expect, layout = signature.bindings.get(name), _with_bounds(value, case), tuple[Member, ...]()
        if is_by_member(expect.array):
            if not (binding and binding.members):
                raise ArgumentError(f"{name} is not a block, so what is expected must be an array")
            layout, expect = binding.members, replace(expect, array=pack(name, binding.members, expect.array))
        array = np.asarray(expect.array)
        if canonical(name) not in keywords:
            with np.errstate(over="ignore", invalid="ignore"):
                array = poisoned(array.astype(_output_type(name, binding, array.dtype, needs.capabilities), copy=False))
        add(name, array, role="output", unwritten=True, expect=expect, layout=layout)

    call = signature.bind(arguments)
    resources = [(b.name, b, 0, value) for b, value in call.bound] + [(n, None, at, v) for n, at, v in call.addressed]
    slots = [
        replace(special.pop(name, Slot(name, binding, at, value)), push_offset=at, initial=value)
        for name, binding, at, value in resources
    ]
    unbound = [
        slot if slot.unwritten or name not in keywords else replace(slot, initial=np.asarray(arguments[keywords[name]]))
        for name, slot in special.items()
        if slot.role == "output"
    ]
    for slot in (*slots, *unbound):
        _check_size(slot)
    plan = Plan(case, manifest, variant, constants, bytes(call.push), slots, unbound)
    plan.groups(ANY_COUNT)  # a malformed grid is the case's fault, and not a limit of an executor
    return plan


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


def _with_bounds(value: Any, case: Case) -> Expect:
    """Gives an expected array the case's bounds, unless it has its own.

    In a case that also expects floats, integers such as indices get only `atol`.
    """
    own = _as_expect(value)
    if (own.rtol, own.atol, own.rel_l2) != (None, None, None):
        return own
    has_floats = any(is_float(np.asarray(_as_expect(other).array).dtype) for other in case.expected.values())
    if has_floats and np.asarray(own.array).dtype.kind in "iu":
        return Expect(own.array, atol=case.atol, mask=own.mask)
    return Expect(own.array, case.rtol, case.atol, case.rel_l2, own.mask)
