"""What changed since an earlier build, and whether that passes the thresholds. It is part of the JSON."""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct

TIME = "time"
STATIC_MEASURES = ("size", "shared", "registers", "spills", "occupancy")
ANY_MEASURE = "*"
_UNITS = {"size": " bytes", "shared": " bytes", "occupancy": " waves", TIME: " µs"}

Thresholds = Mapping[str, float]  # by measure, how many percent worse it may get


class Change(Struct, frozen=True):
    measure: str
    before: float
    after: float
    shape: str = ""
    is_noise: bool = False  # it is past the threshold, but by less than the times vary

    @property
    def percent(self) -> float:
        return 100 * (self.after - self.before) / self.before if self.before else math.inf

    def limit_passed(self, thresholds: Thresholds) -> float | None:
        """The threshold, if this is worse by more than it."""
        limit = thresholds.get(self.measure, thresholds.get(ANY_MEASURE))
        worse = -self.percent if self.measure == "occupancy" else self.percent
        return limit if limit is not None and worse > limit else None

    def __str__(self) -> str:
        digits = 2 if self.measure == TIME else 0
        before, after = (f"{value:,.{digits}f}" for value in (self.before, self.after))
        percent = f" ({self.percent:+.1f}%)" if self.before else ""
        where = f" on {self.shape}" if self.shape else ""
        return f"{self.measure}{where}: {before} to {after}{_UNITS.get(self.measure, '')}{percent}"


class Compared(Struct):
    """One of today's variants beside one of the earlier build's."""

    name: str
    was: str
    changes: list[Change] = []
    note: str = ""
    gap: str = ""  # why a change for the worse could not be measured

    @property
    def title(self) -> str:
        return self.name if self.name == self.was else f"{self.name} (was {self.was})"


class Comparison(Struct):
    against: str
    thresholds: dict[str, float]
    variants: list[Compared]
    gained: list[str]
    lost: list[str]
    problems: list[str] = []

    def lines(self, variant: Compared) -> Iterator[tuple[str, bool]]:
        """All that there is to say of a variant, each with whether it fails the command."""
        for change in variant.changes:
            if (limit := change.limit_passed(self.thresholds)) is None:
                yield str(change), False
            elif change.is_noise:
                yield f"{change}, but the times vary too much to tell whether it is past {limit:g}%", False
            else:
                yield f"{change}, past the threshold of {limit:g}%", True
        if variant.gap:
            yield variant.gap, bool(self.thresholds)
        if variant.note:
            yield variant.note, False

    def changed(self) -> list[Compared]:
        return [variant for variant in self.variants if any(self.lines(variant))]

    def failures(self, variant: Compared) -> list[str]:
        return [text for text, fails in self.lines(variant) if fails]
