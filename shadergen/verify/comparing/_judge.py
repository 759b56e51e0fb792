"""Judges what an executor left in a plan's resources."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from shadergen.arguments import as_bytes, fields, image_layout, is_float
from shadergen.findings import Finding
from shadergen.verify.cases import Bytes, Case, Expect, Groups, Plan, Slot
from shadergen.verify.comparing._compare import Comparison, Element, compare


class Mismatch(Struct, frozen=True):
    """What is needed to find the store behind a wrong result."""

    output: str
    inputs: str  # their digest
    first: Element
    non_finite: Element | None  # the first that is NaN or infinite, and should not be
    groups: Groups | None = None  # if it shows only when the grid is folded into these


class Verdict(Struct):
    """The outcome of one case on one executor."""

    problem: str | None = None  # a wrong result, a changed input or a write past the end
    error: float | None = None
    picture: list[str] | None = None  # only a wrong result has one
    mismatch: Mismatch | None = None  # and one of these
    findings: list[Finding] = []
    printed: list[str] = []
    outputs: dict[str, bytes] = {}  # those that are to be compared with other runs
    declined: str | None = None  # why the executor could not run it, to follow the word "skipped"
    is_over_budget: bool = False  # the emulator began it, and gave up
    reached: bytes = b""  # a bit for each branch of the bytecode
    visits: list[tuple[int, int, int]] = []  # of an unoptimised module: the items of `Visits.counts`

    def blame(self, plan: Plan, output: str, wrong: Comparison, groups: Groups | None = None) -> None:
        self.problem, self.error, self.picture = wrong.problem, wrong.error, wrong.picture
        if wrong.wrong:
            first, non_finite, *_ = *wrong.wrong, None
            self.mismatch = Mismatch(output, plan.inputs_digest, first, non_finite, groups)


def judge(plan: Plan, results: Sequence[Bytes], *, keep_all: bool) -> Verdict:
    pairs = [*zip(plan.slots, results, strict=True), *((slot, as_bytes(slot.initial)) for slot in plan.unbound)]
    changed = [(slot, _changed(slot, result)) for slot, result in pairs if slot.role == "input"]
    compared = [(slot, c) for slot, result in pairs if slot.expect for c in _against_reference(slot, result)]
    kept = {
        slot.name: result.tobytes() for slot, result in pairs if slot.role == "output" and (keep_all or not slot.expect)
    }
    for slot, comparison in (*changed, *compared):
        if comparison.problem:
            (verdict := Verdict(outputs=kept)).blame(plan, slot.name, comparison)
            return verdict
    if untouched := plan.never_written:
        return Verdict(f"the module does not use the output {untouched[0].name}")
    return Verdict(error=max((c.error or 0.0 for _, c in compared), default=None), outputs=kept)


def differences(plan: Plan, results: Sequence[Bytes], baseline: Sequence[Bytes]) -> list[tuple[str, Comparison]]:
    """The outputs of a second run that leave their bounds: around the reference, or else around the first run's."""
    found = []
    for slot, result, before in zip(plan.slots, results, baseline, strict=True):
        if slot.role == "output" and not np.array_equal(result, before):
            if slot.expect:
                compared = list(_against_reference(slot, result))
            else:
                got, first = (data.view(slot.initial.dtype).reshape(slot.initial.shape) for data in (result, before))
                compared = [compare(slot.name, got, as_reference(slot, plan.case, first))]
            found += [(slot.name, comparison) for comparison in compared if comparison.problem][:1]
    return found


def _changed(slot: Slot, result: Bytes) -> Comparison:
    if np.array_equal(result, before := as_bytes(slot.initial)):
        return Comparison(0.0)
    index = int((result != before).argmax()) // slot.initial.itemsize
    return Comparison(
        None, f"the input {slot.name} was changed at index {index}; list it in `expected` if that is meant"
    )


def _against_reference(slot: Slot, result: Bytes) -> Iterator[Comparison]:
    """One comparison for an array, or one for each member of a block that is expected member by member."""
    assert slot.expect
    expect, got = slot.expect, result.view(slot.initial.dtype)
    for field in (field.within(result.size) for field in fields(slot.layout)):
        bounds = expect if is_float(field.dtype) else Expect(0)
        name = ".".join(dict.fromkeys((slot.name, *field.path)))
        yield compare(name, field.view(result), replace(bounds, array=field.view(expect.array))).moved(field.offset)
    if slot.layout:
        return
    image = slot.binding if slot.binding and slot.binding.dimension else None
    is_normalized = image and image_layout(image, slot.initial.shape, slot.initial.dtype)[0].normalized
    if is_normalized and is_float(np.asarray(expect.array).dtype):  # the reference is what the shader computed
        step = 1 / np.iinfo(got.dtype).max
        got = np.maximum(got * step, -1)
        if (expect.rtol, expect.atol, expect.rel_l2) == (None, None, None):
            expect = replace(expect, atol=step)
    yield compare(slot.name, got, expect).moved(0, slot.initial.itemsize / got.itemsize)


def as_reference(slot: Slot, case: Case, values: NDArray[Any]) -> Expect:
    """Another run's output, with the bounds that the case gives this one."""
    if slot.expect and not slot.layout:
        return replace(slot.expect, array=values.reshape(slot.shape))
    if values.dtype.kind in "iub":
        return Expect(values)
    return Expect(values, case.rtol, case.atol, case.rel_l2)
