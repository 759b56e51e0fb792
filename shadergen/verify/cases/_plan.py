"""What either executor takes: one dispatch, and how each of its resources is judged afterwards."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import as_bytes, is_image
from shadergen.emulator import Dispatch, Resource, Robust
from shadergen.findings import matching_allows
from shadergen.manifest import Binding, Manifest, Member, Variant
from shadergen.targets import checked_groups, workgroups
from shadergen.verify.cases._case import Case, Expect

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
    initial: NDArray[Any]  # its first contents, in the type and shape in which they are compared
    role: Literal["input", "output", "scratch"] = "input"
    unwritten: bool = False  # `initial` is only a pattern that shows what the shader left alone
    expect: Expect | None = None
    layout: tuple[Member, ...] = ()  # if `expect` was given member by member, and now holds packed bytes

    @property
    def shape(self) -> tuple[int, ...]:
        """In which it is compared: that of its reference, if that is an array."""
        return np.shape(self.expect.array) if self.expect and not self.layout else self.initial.shape

    @property
    def is_image(self) -> bool:
        return bool(self.binding and is_image(self.binding))


@dataclass(frozen=True)
class Plan:
    """An executor works on a copy of `dispatch`, with the workgroups that its own limits give."""

    case: Case
    manifest: Manifest
    variant: Variant  # with the sizes that the case's constants give
    dispatch: Dispatch
    slots: list[Slot]  # one for each of the dispatch's resources, in their order
    unbound: Sequence[Slot] = ()  # outputs that the module never touches
    address_offsets: Sequence[int] = ()  # where the push constants hold the address of a resource
    robust: Robust = Robust()  # noqa: RUF009 (it is immutable)
    saved_as: str = ""  # the hash of the file, if this replays one
    needs_emulator: str = ""  # why no device can run it

    @cached_property
    def resources(self) -> list[Resource]:
        return list(self.dispatch.resources())

    @property
    def never_written(self) -> list[Slot]:
        """The unbound outputs that had elements to write."""
        return [slot for slot in self.unbound if slot.unwritten and slot.initial.size]

    def allows(self, kind: str, names: Sequence[str]) -> bool:
        """Whether an `allow` of the kernel file matches such a finding."""
        rules, interface = self.manifest.kernels[self.variant.kernel], self.manifest.interfaces[self.variant.interface]
        return bool(matching_allows(kind, names, rules.allow, interface))

    def groups(self, limit: Groups) -> Groups:
        return groups_of(self.variant, self.case, limit)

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
        return self.saved_as or _digest([repr(sorted(scalars.items())), *arrays])

    @cached_property
    def digest(self) -> str:
        """Covers everything, the module aside, that a verdict on the case depends on."""
        case, variant, dispatch = self.case, self.variant, self.dispatch
        facts = variant.interface, variant.tile, variant.fold, self.robust, self.saved_as
        bounds = case.rtol, case.atol, case.rel_l2
        parts: list[Any] = [repr((facts, dispatch.constants, dispatch.push, dispatch.groups, case.grid, bounds))]
        for slot in (*self.slots, *self.unbound):
            parts += [repr((slot.name, slot.role, slot.unwritten)), slot.initial]
            if expect := slot.expect:
                mask = () if expect.mask is None else expect.mask
                parts += [repr((expect.rtol, expect.atol, expect.rel_l2)), expect.array, mask]
        return _digest(parts)


def groups_of(variant: Variant, case: Case, limit: Groups) -> Groups:
    if case.groups is not None:
        return checked_groups(variant, case.groups, limit)
    return workgroups(variant, case.grid, limit)


def _digest(parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            digest.update(part.encode(errors="backslashreplace"))
        else:
            digest.update(repr(((array := np.asarray(part)).dtype, array.shape)).encode())
            digest.update(as_bytes(array).data)
    return digest.hexdigest()
