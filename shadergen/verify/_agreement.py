"""Compares outputs that have no reference: between runs, between variants, and with another build."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.base.errors import listed
from shadergen.verify._case import Expect
from shadergen.verify._compare import Comparison, compare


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
    """Samples that agree form a camp, and the largest camp is taken to be right."""
    camps: list[list[Sample]] = []
    for sample in samples:
        if camp := next((c for c in camps if not ((d := difference(sample, c[0])) and d.problem)), None):
            camp.append(sample)
        else:
            camps.append([sample])
    camps.sort(key=len, reverse=True)
    is_tie = len(camps) > 1 and len(camps[0]) == len(camps[1])
    for camp in camps[0 if is_tie and blame_ties else 1 :]:
        others = camps[camp is camps[0]]
        verb = "disagrees with" if len(camp) == len(others) else "is the odd one out against"
        for odd in camp:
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
    """`request` is the same for the variants among which the loader may choose."""
    one_each = [group[0] for group in _grouped(_widest_first(samples), lambda sample: sample.variant)]
    for group in _grouped(one_each, lambda sample: request(sample.variant)):
        yield from _odd_ones(group, lambda sample: sample.variant, blame_ties=True)
