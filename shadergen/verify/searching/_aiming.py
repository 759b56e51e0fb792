"""An endless, seeded stream of points for a search, aimed at the multiples of some sizes.

Each point has one parameter in focus, which gets the value that is aimed at. The others are aimed too while the product
of them all stays small, and are otherwise small numbers, mostly odd.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from random import Random

from shadergen.verify.cases import Parameter, Point
from shadergen.verify.searching._sizes import Sizes

_FEW = 16  # a range of no more values is treated like a list of choices
_SMALL = (1, 2, 2, 3, 3, 3, 4, 5, 5, 7, 8, 9, 13, 17, 31)
_MULTIPLES = (1, 1, 2, 2, 2, 3, 3, 4, 5)
_PRODUCTS = (*[1 << 16] * 7, 1 << 20)  # the limits on the product of a point's sizes, of which one is drawn
_ALIGNED_PRODUCT = 1 << 18


def simplest(parameter: Parameter) -> int:
    """The position of the value that is nearest to zero, or of the first choice."""
    values = parameter.values
    return nearest(values, 0) if isinstance(values, range) else 0


def nearest(values: range, value: int) -> int:
    return min(max(-(-(value - values.start) // values.step), 0), len(values) - 1)


class Aim:
    def __init__(self, parameters: Sequence[Parameter], sizes: Sizes, random: Random) -> None:
        self._parameters, self._sizes, self._random = parameters, sizes, random
        self._wide = {
            n: p.values for n, p in enumerate(parameters) if isinstance(p.values, range) and len(p.values) > _FEW
        }
        self._targets = {n: self._aimed(values) for n, values in self._wide.items()}

    def ends(self) -> Iterator[Point]:
        """Every parameter at its start, and then each at its end beside small values of the others."""
        yield (0,) * len(self._parameters)
        for n, values in self._wide.items():
            yield self._with({n: len(values) - 1}, 0)
        yield self._with({n: len(p.values) - 1 for n, p in enumerate(self._parameters) if n not in self._wide}, 0)

    def points(self) -> Iterator[Point]:
        for focus in itertools.cycle(self._wide or [None]):
            yield self._with(
                {} if focus is None else {focus: next(self._targets[focus])}, self._random.choice(_PRODUCTS)
            )

    def aligned(self) -> Iterator[Point]:
        """Sizes that are all whole blocks, as a fast path needs. There are none unless two ranges hold a block."""
        multiples = {size: self._first_multiples(size) for size in reversed(self._sizes.blocks)}
        shared = [size for size in multiples if len(multiples[size]) > 1 and size * size <= _ALIGNED_PRODUCT]
        for largest in itertools.cycle(shared[:2]):
            point = [simplest(p) if n in self._wide else self._small(n) for n, p in enumerate(self._parameters)]
            for n in self._random.sample(list(self._wide), len(self._wide)):  # each takes the largest that still fits
                positions = (multiples[size][n] for size in multiples if size <= largest and n in multiples[size])
                changed = ([*point[:n], position, *point[n + 1 :]] for position in positions)
                point = next((other for other in changed if self._product(other) <= _ALIGNED_PRODUCT), point)
            yield tuple(point)

    def _first_multiples(self, size: int) -> dict[int, int]:
        """Their positions, by the ranges that hold one."""
        firsts = {n: max(-(-values.start // size), 1) * size for n, values in self._wide.items()}
        return {n: self._wide[n].index(first) for n, first in firsts.items() if first in self._wide[n]}

    def near(self, point: Point) -> Point:
        """With one parameter changed."""
        if not point:
            return point
        n = self._random.randrange(len(point))
        position = self._small(n)
        if n in self._wide:
            step = min(max(point[n] + self._random.choice((-1, 1)), 0), len(self._wide[n]) - 1)
            position = self._random.choice((step, position, next(self._targets[n]), next(self._targets[n])))
        changed = (*point[:n], position, *point[n + 1 :])
        return changed if self._product(changed) <= _PRODUCTS[-1] else point

    def _with(self, fixed: dict[int, int], limit: int) -> Point:
        point = [fixed[n] if n in fixed else self._small(n) for n in range(len(self._parameters))]
        free = [n for n in self._wide if n not in fixed]
        self._random.shuffle(free)
        for n in free:
            if self._product(point) > _PRODUCTS[-1]:
                point[n] = simplest(self._parameters[n])
        for n in free if limit else ():
            aimed = self._multiple(self._wide[n], self._random.choice(self._sizes.blocks), self._random.randint(-1, 1))
            if self._random.random() < 2 / 3 and self._product([*point[:n], aimed, *point[n + 1 :]]) <= limit:
                point[n] = aimed
        return tuple(point)

    def _product(self, point: Sequence[int]) -> int:
        counts = ((p, at) for p, at in zip(self._parameters, point, strict=True) if isinstance(p.values, range))
        return math.prod(abs(at - simplest(p)) + 1 for p, at in counts)

    def _small(self, n: int) -> int:
        if n not in self._wide:
            return self._random.randrange(len(self._parameters[n].values))
        values, count = self._wide[n], self._random.choice(_SMALL)
        if values.start < 0:
            return nearest(values, self._random.choice((-1, 1)) * count * values.step + min(values[-1], 0))
        return min(count - (values.start > 0), len(values) - 1)

    def _aimed(self, values: range) -> Iterator[int]:
        """Round after round: a multiple of each block and the numbers on either side, then a few of the others."""
        random, (blocks, others) = self._random, self._sizes
        blocks = [size for size in blocks if size <= values[-1] + 1] or blocks[:1]
        while True:
            aims = [(size, side) for size in blocks for side in (0, 1, -1)]
            aims += [(size, side) for size in blocks[-2:] for side in (0, 1)]  # they are often multiples of the rest
            aims += [(size, random.randint(-1, 1)) for size in random.sample(others, min(len(others), 4))]
            random.shuffle(aims)
            yield from (self._multiple(values, size, side) for size, side in aims)
            yield nearest(values, values[int(len(values) ** random.random()) - 1] | 1)
            yield random.randrange(len(values))

    def _multiple(self, values: range, size: int, side: int) -> int:
        """The position `side` places from a multiple of `size`. It is one of the first, more often than not."""
        first, last = max(-(-values.start // size), 1), (values[-1] - side * values.step) // size
        times = first - 1 + self._random.choice(_MULTIPLES)
        if times > last or self._random.random() < 1 / 8:
            times = self._random.randint(first, max(min(last, first + _PRODUCTS[0] // size), first))
        return min(max(nearest(values, times * size) + side, 0), len(values) - 1)
