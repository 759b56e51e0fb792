"""Compares outputs that have no reference: between runs, between variants, and with another build."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.base.errors import listed
from shadergen.base.files import sha256, write_atomically
from shadergen.verify.cases import Expect, Plan
from shadergen.verify.comparing._compare import Comparison, compare
from shadergen.verify.comparing._judge import as_reference


class Output(NamedTuple):
    path: Path  # named by the hash of its bytes
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    bounds: Expect
    has_reference: bool

    def load(self) -> NDArray[Any]:
        return np.frombuffer(self.path.read_bytes(), self.dtype).reshape(self.shape)


class Sample(NamedTuple):
    """The outputs of one case in one run."""

    variant: str
    width: int  # 0 on the device
    case: str
    inputs: str  # a digest
    outputs: dict[str, Output]

    @property
    def where(self) -> str:
        return f"the emulator at width {self.width}" if self.width else "the device"


def sample_of(plan: Plan, width: int, results: Mapping[str, bytes], folder: Path) -> Sample:
    """The bytes go into `folder`, as those of all variants together may not fit in memory."""
    outputs = {}
    for slot in (slot for slot in (*plan.slots, *plan.unbound) if slot.name in results):
        if not (path := folder / sha256(results[slot.name])).exists():
            write_atomically(path, results[slot.name])
        dtype = slot.initial.dtype
        bounds = as_reference(slot, plan.case, np.broadcast_to(np.zeros((), dtype), slot.initial.shape))
        outputs[slot.name] = Output(path, dtype, np.shape(bounds.array), replace(bounds, array=0), bool(slot.expect))
    return Sample(plan.variant.name, width, str(plan.case.name), plan.inputs_digest, outputs)


class Disagreement(NamedTuple):
    odd: Sample
    reason: str
    comparison: Comparison


def difference(sample: Sample, other: Sample, *, all_outputs: bool = False) -> Comparison | None:
    """The first output that leaves its bounds, else the largest difference within them. None if all are identical."""
    found = []
    for name, output in sample.outputs.items():
        theirs = other.outputs.get(name)
        if theirs and output.path != theirs.path and (all_outputs or not output.has_reference):
            if (output.dtype, output.shape) == (theirs.dtype, theirs.shape):
                found.append(compare(name, output.load(), replace(output.bounds, array=theirs.load())))
            elif all_outputs:
                found.append(
                    Comparison(
                        None,
                        f"{name} is {output.dtype}{list(output.shape)}, and was {theirs.dtype}{list(theirs.shape)}",
                    )
                )
    return max(found, key=lambda c: (bool(c.problem), c.error or 0.0), default=None)


def _grouped(samples: Iterable[Sample], key: Callable[[Sample], Hashable]) -> Iterable[list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample), sample.case, sample.inputs].append(sample)
    return groups.values()


def _odd_ones(samples: Sequence[Sample], name: Callable[[Sample], str], *, blame_ties: bool) -> Iterator[Disagreement]:
    """Samples that agree form a group, and the majority is taken to be right."""
    groups: list[list[Sample]] = []
    for sample in samples:
        if group := next((g for g in groups if not ((d := difference(sample, g[0])) and d.problem)), None):
            group.append(sample)
        else:
            groups.append([sample])
    groups.sort(key=len, reverse=True)
    is_tie = len(groups) > 1 and len(groups[0]) == len(groups[1])
    for group in groups[0 if is_tie and blame_ties else 1 :]:
        others = groups[group is groups[0]]
        verb = "disagrees with" if len(group) == len(others) else "is the odd one out against"
        for odd in group:
            if (found := difference(odd, others[0])) and found.problem:
                reason = f"{name(odd)} {verb} {listed(dict.fromkeys(map(name, others)), 4)}: {found.problem}"
                yield Disagreement(odd, f"case {odd.case!r}: {reason}", found)


def _widest_first(samples: Iterable[Sample]) -> list[Sample]:
    """Width 32 is what most shaders were written on, so it wins a tie, and the device loses one."""
    return sorted(samples, key=lambda sample: (sample.width != 32, -sample.width))


def between_runs(samples: Iterable[Sample]) -> Iterator[Disagreement]:
    for group in _grouped(_widest_first(samples), lambda sample: sample.variant):
        yield from _odd_ones(group, lambda sample: sample.where, blame_ties=False)


def between_variants(samples: Iterable[Sample], request: Callable[[str], Hashable]) -> Iterator[Disagreement]:
    """`request` is the same for the variants among which the runtime may choose."""
    one_each = [group[0] for group in _grouped(_widest_first(samples), lambda sample: sample.variant)]
    blamed = set[str]()
    # A search's draw may have run on only two variants. Their tie says nothing if a larger group has outvoted one.
    for group in sorted(_grouped(one_each, lambda sample: request(sample.variant)), key=len, reverse=True):
        trusted = [sample for sample in group if sample.variant not in blamed]
        for found in _odd_ones(trusted, lambda sample: sample.variant, blame_ties=True):
            blamed.add(found.odd.variant)
            yield found
