"""The draws that a variant's searches try.

Of every four, one is the same in all of a kernel's variants, so that those can be held to agree. Two are aimed at the
variant's own sizes, and now and then one of those has whole blocks in several ranges at once. The fourth is a neighbour
of a draw that reached a new branch in the emulator.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from shadergen.verify.cases import Case, CaseSource, Point, Search
from shadergen.verify.searching._aiming import Aim
from shadergen.verify.searching._sizes import COMMON, Sizes, sizes_of

_MOST_DRAWS, _LEAST_DRAWS, _DRAWS_PER_KERNEL = 100, 20, 800  # by default
_ALIGNED_EVERY = 4  # groups of four draws
_TRIES_PER_DRAW = 30  # a search may reject most values, and a small one runs out of new ones


@dataclasses.dataclass
class _Discoveries:
    """The draws that reached a branch which none before them had."""

    points: list[Point] = dataclasses.field(default_factory=list)
    reached: dict[int, int] = dataclasses.field(default_factory=dict)  # by width, a bit for each branch


class Draw(NamedTuple):
    case: Case
    search: Search
    point: Point
    sizes: Sizes = COMMON
    discoveries: _Discoveries | None = None  # None if it was asked for by name, and so stays as it is

    def note(self, width: int, reached: bytes) -> None:
        bits, known = int.from_bytes(reached, "little"), self.discoveries
        if known and bits & ~known.reached.get(width, 0):
            known.reached[width] = known.reached.get(width, 0) | bits
            known.points += [self.point] * (self.point not in known.points)


def default_draws(variants: int) -> int:
    """For each of so many variants of one kernel. They draw different values, and share most of their faults."""
    return max(min(_DRAWS_PER_KERNEL // variants, _MOST_DRAWS), _LEAST_DRAWS)


def draws_of(
    source: CaseSource,
    spirv: bytes,
    draws: int | tuple[str, ...],
    gave_none: Callable[[str], None] = lambda search: None,
) -> Iterator[Draw]:
    """`draws` is how many each search tries, or else their names. `gave_none` learns of each that rejects all."""
    searches = source.searches()
    if source.only and any(search.point_named(source.only) is not None for search in searches):
        draws = (source.only,)
    if not isinstance(draws, int):
        for name, search in itertools.product(draws, searches):
            if (point := search.point_named(name)) is not None and (case := source.drawn(search, point)):
                yield Draw(case, search, point)
    elif searches and draws:
        sizes = sizes_of(source.manifest, source.variant, spirv)
        for search in searches:
            draw = None
            for draw in itertools.islice(_drawn(source, search, sizes, draws * _TRIES_PER_DRAW), draws):
                yield draw
            if not draw and not source.only:
                gave_none(search.name)


def _drawn(source: CaseSource, search: Search, sizes: Sizes, tries: int) -> Iterator[Draw]:
    discoveries, tried = _Discoveries(), set[Point]()
    for point in itertools.islice(_points(source, search, sizes, discoveries), tries):
        if point not in tried:
            tried.add(point)
            is_wanted = source.is_wanted(search.name) or source.is_wanted(search.name_at(point))
            if is_wanted and (case := source.drawn(search, point)):
                yield Draw(case, search, point, sizes, discoveries)


def _points(source: CaseSource, search: Search, sizes: Sizes, discoveries: _Discoveries) -> Iterator[Point]:
    def seeded(*names: str) -> Random:
        return Random(f"{source.seed} {search.name} {' '.join(names)}")

    variant, parameters = source.variant, search.parameters
    shared, own = Aim(parameters, COMMON, seeded(variant.kernel)), Aim(parameters, sizes, seeded(variant.name)).points()
    exploring = Aim(parameters, sizes, random := seeded(variant.name, "near"))
    fresh = exploring.points()
    aligned = Aim(parameters, sizes, seeded(variant.name, "aligned")).aligned()
    for number, point in enumerate(itertools.chain(shared.ends(), shared.points()), 1):
        first, second = next(own), next(own)
        yield from (point, first, second if number % _ALIGNED_EVERY else next(aligned, second))
        if found := discoveries.points[1:]:  # the first has reached nothing special, and the latest the rarest
            yield exploring.near(random.choices(found, range(1, len(found) + 1))[0])
        else:
            yield next(fresh)
