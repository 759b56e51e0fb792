"""Makes the values of a failing draw as small as they can be.

A fault at one size seldom shows at the sizes beside it, so halving alone would stop early.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations

from shadergen.verify.cases import Parameter, Point
from shadergen.verify.searching._aiming import nearest, simplest
from shadergen.verify.searching._draws import Draw

_FIRST = 4  # of a range's values, which are tried before the multiples
_LONGEST_SCAN = 520  # below this, every value is tried
_MOST_TRIES = 1500


def shrunk(draw: Draw, fails: Callable[[Point], bool]) -> Point:
    parameters, point, tries = draw.search.parameters, draw.point, 0

    @cache
    def still_fails(point: Point) -> bool:
        nonlocal tries
        tries += 1
        return tries <= _MOST_TRIES and fails(point)

    def lower(together: tuple[int, ...], positions: Callable[[Parameter, int], Iterator[int]]) -> Point:
        """The first of the positions at which it still fails."""
        parameter = parameters[together[0]]
        moved = (
            tuple(position if n in together else at for n, at in enumerate(point))
            for position in positions(parameter, point[together[0]])
        )
        return next(filter(still_fails, moved), point)

    def likely(parameter: Parameter, at: int) -> Iterator[int]:
        values, simpler = parameter.values, _simpler(parameter, at)
        if not isinstance(values, range):
            return iter(simpler)
        sizes = (*draw.sizes.blocks, *draw.sizes.others)
        multiples = {nearest(values, times * size) + side for size in sizes for times in (1, 2) for side in (-1, 0, 1)}
        halves = {simpler[-(1 << n)] for n in range(len(simpler).bit_length())} | {*simpler[len(simpler) // 2 :][:1]}
        steps = {at - size // values.step for size in sizes}
        return iter(
            sorted((p for p in {*simpler[:_FIRST], *multiples, *halves, *steps} if p in simpler), key=simpler.index)
        )

    def every(parameter: Parameter, at: int) -> Iterator[int]:
        return iter(simpler if len(simpler := _simpler(parameter, at)) <= _LONGEST_SCAN else ())

    for positions in (likely, every):
        before = None
        while point != before:
            before = point
            for n in sorted(range(len(point)), key=lambda n: -point[n]):  # the largest first makes the rest quick
                point = lower((n,), positions)
            for a, b in combinations(range(len(point)), 2):  # it may take two that are equal
                if point[a] == point[b] and parameters[a].values == parameters[b].values:
                    point = lower((a, b), positions)
    return point


def _simpler(parameter: Parameter, at: int) -> range:
    """The positions from the simplest up to this one."""
    first = simplest(parameter)
    return range(first, at, 1 if at >= first else -1)
