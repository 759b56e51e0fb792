"""The runtime's ranking, worked out for every request, vendor, shape class and tuned device."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from shadergen.manifest import Manifest, Variant, label, position
from shadergen.targets import Winner, caller_names, describe, ranked, requests, tuned_names, values_of

ANY = -1
_ANY_TARGET = describe("", (1, 1), {}, (), {})


class Axis(NamedTuple):
    """Something that the caller must choose. `name` is None for the entries of `[[variants]]`."""

    name: str | None
    values: list[Any]

    def index_of(self, variant: Variant) -> int:
        """ANY for a listed variant that has no such axis."""
        value = values_of(variant).get(self.name) if self.name else variant.listed
        labels = list(map(label, self.values))
        index = labels.index(label(value)) if label(value) in labels else position(value, self.values)
        return index if index < len(labels) else ANY


class TunedDevice(NamedTuple):
    name: str
    driver: str


class Choice(NamedTuple):
    """The first of a kernel's rows that matches gives the variants to try, best first."""

    request: tuple[int, ...]  # for each axis, the index of a value
    tuned_device: int
    vendor: int
    shape_class: str  # empty for any
    variants: tuple[Variant, ...]

    def covers(self, tuned_device: int, vendor: int, shape_class: str) -> bool:
        return (
            self.tuned_device in (ANY, tuned_device)
            and self.vendor in (ANY, vendor)
            and self.shape_class in ("", shape_class)
        )


def caller_axes(manifest: Manifest, kernel: str, variants: Sequence[Variant]) -> list[Axis]:
    """As in Python, an axis with one value needs no choosing."""
    rules = manifest.kernels[kernel]
    entries = Axis(None, list(dict.fromkeys(variant.listed for variant in variants if variant.listed)))
    axes = [entries, *(Axis(name, rules.values[name]) for name in caller_names(rules))]
    return [axis for axis in axes if len(axis.values) > 1]


def tuned_devices(winners: Sequence[Winner]) -> list[TunedDevice]:
    return sorted({TunedDevice(winner.device, winner.driver) for winner in winners})


def choices(
    manifest: Manifest, axes: Sequence[Axis], variants: Sequence[Variant], winners: Sequence[Winner]
) -> Iterator[Choice]:
    """The rows of one kernel."""
    devices = tuned_devices(winners)
    for group in requests(manifest, variants).values():
        names = {variant.name for variant in group}
        own = [winner for winner in winners if winner.variant in names]
        rules, request = manifest.kernels[group[0].kernel], tuple(axis.index_of(group[0]) for axis in axes)
        rows: list[Choice] = []
        # From the general to the particular, so that a row is added only where those before it would be wrong.
        for device, vendor, shape_class in itertools.product(
            [ANY, *map(devices.index, tuned_devices(own))],
            [ANY, *sorted({id for rule in rules.vendor_constants.values() for id in rule.vendors})],
            sorted({"", *rules.prefer, *(winner.shape_class or "" for winner in own)}),
        ):
            target = replace(_ANY_TARGET, vendor=vendor, **({} if device == ANY else devices[device]._asdict()))
            tuned = [] if device == ANY else tuned_names(own, target, shape_class or None, group)
            order = tuple(ranked(manifest, group, target, shape_class, tuned))
            if order != next((row.variants for row in rows if row.covers(device, vendor, shape_class)), None):
                rows.insert(0, Choice(request, device, vendor, shape_class, order))
        yield from rows
