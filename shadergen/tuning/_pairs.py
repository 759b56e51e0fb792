"""Decides which variant of an earlier build each of today's is compared with."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from shadergen import manifest as manifests
from shadergen.manifest import Manifest, Variant, same
from shadergen.targets import Target, best, fingerprint, ranked, request_of, requests


class EarlierBuild(NamedTuple):
    manifest: Manifest
    folder: Path
    is_whole: bool  # rather than only the kernels that a command names

    @classmethod
    def read(cls, path: Path, *, is_whole: bool) -> "EarlierBuild":
        """`path` is an output folder, or its manifest."""
        file = path if path.is_file() else path / "manifest.json"
        return cls(manifests.read(file), file.parent.absolute(), is_whole)


class Pair(NamedTuple):
    new: Variant
    old: Variant
    # If only the runtime pairs them: whether it does, for each shape class with preferences, and for None.
    classes: Mapping[str | None, bool] | None = None

    @property
    def is_unchanged(self) -> bool:
        new, old = self.new, self.old
        return fingerprint(new) == fingerprint(old) and (new.robust, new.fold) == (old.robust, old.fold)

    def serves(self, shape_class: str | None) -> bool:
        return not self.classes or self.classes.get(shape_class, self.classes[None])


class Pairing(NamedTuple):
    pairs: list[Pair]
    gained: list[str]
    lost: list[str]


def paired(manifest: Manifest, variants: Sequence[Variant], build: EarlierBuild, target: Target) -> Pairing:
    """Pairs for `variants`, which are some or all of the manifest's.

    A name holds the values of its axes, so a change of tile often renames a variant, or adds one that the runtime
    prefers. Pairing by name alone would miss both.
    """
    earlier = build.manifest
    before, now = {v.name: v for v in earlier.variants}, {v.name for v in manifest.variants}
    lost = [variant for variant in earlier.variants if variant.name not in now]
    pairs: dict[tuple[str, str], Pair] = {}
    taken: set[str] = set()
    for new in variants:
        if old := before.get(new.name) or _replaced(manifest, new, earlier, lost, taken):
            pairs[new.name, old.name] = Pair(new, old)
            taken.add(old.name)
    names = {variant.name for variant in variants}
    for pair in _selected_pairs(manifest, earlier, target):
        if pair.new.name in names:
            pairs.setdefault((pair.new.name, pair.old.name), pair)
    kernels = {variant.kernel for variant in variants}
    return Pairing(
        list(pairs.values()),
        [variant.name for variant in variants if variant.name not in before],
        [variant.name for variant in lost if build.is_whole or variant.kernel in kernels],
    )


def _replaced(
    manifest: Manifest, new: Variant, earlier: Manifest, lost: Sequence[Variant], taken: set[str]
) -> Variant | None:
    """The lost variant that is most like a gained one. One of another kernel counts only if it is the same code."""
    request, values = request_of(manifest.kernels[new.kernel], new), new.axes | new.constants

    def likeness(old: Variant) -> tuple[int, ...]:
        return (
            Pair(new, old).is_unchanged,
            request_of(earlier.kernels[old.kernel], old) == request,
            sum(same(values.get(name), value) for name, value in (old.axes | old.constants).items()),
            old.name not in taken,
        )

    candidates = (
        old for old in lost if old.kernel == new.kernel or (old.sha256 == new.sha256 and Pair(new, old).is_unchanged)
    )
    return max(candidates, key=likeness, default=None)


def _selected_pairs(manifest: Manifest, earlier: Manifest, target: Target) -> Iterator[Pair]:
    """What the runtime picks now and picked before, untuned: only one of the two folders may hold tuning results."""
    groups_before = requests(earlier, earlier.variants)
    for (kernel, request), group in requests(manifest, manifest.variants).items():
        if not (before := groups_before.get((kernel, request))):
            continue
        picks = {
            shape_class: (
                best(manifest, ranked(manifest, group, target, shape_class), target),
                best(earlier, ranked(earlier, before, target, shape_class), target),
            )
            for shape_class in (None, *manifest.kernels[kernel].prefer, *earlier.kernels[kernel].prefer)
        }
        for new, old in picks.values():
            if new and old:
                yield Pair(new, old, {shape_class: pick == (new, old) for shape_class, pick in picks.items()})
