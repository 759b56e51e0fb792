"""Recognises a program's modules as variants of a manifest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shadergen.base.files import sha256
from shadergen.manifest import Allow, Manifest, Scalar, Variant, pack_scalar
from shadergen.spirv import body_hash

Candidates = list[tuple[Manifest, Variant]]  # the variants that have one module


class Match(NamedTuple):
    manifest: Manifest
    variant: Variant  # the nearest of those that have this module
    has_its_constants: bool
    variants: list[str]  # all that the pipeline is an instance of


class Catalog:
    """`allows` are the project file's. `earlier` has the variant of each module of an earlier build, by `body_hash`."""

    def __init__(
        self,
        manifest: Manifest | None = None,
        folder: Path = Path(),
        allows: Sequence[Allow] = (),
        earlier: Mapping[str, str] = {},
    ) -> None:
        self._folder, self.allows, self._earlier = folder, allows, earlier
        self._by_hash: dict[str, Candidates] = defaultdict(list)
        self._paths: dict[str, str] = {}
        if manifest:
            for variant in manifest.variants:
                self._by_hash[variant.sha256].append((manifest, variant))
                self._paths[variant.sha256] = variant.spirv

    def expect(self, manifest: Manifest, variant: Variant) -> None:
        """From now on, the variant's module stands for this variant alone."""
        self._by_hash[variant.sha256] = [(manifest, variant)]

    @cached_property
    def _by_body(self) -> dict[str, str]:
        return {body_hash((self._folder / path).read_bytes()): digest for digest, path in self._paths.items()}

    def candidates(self, spirv: bytes) -> Candidates:
        """Some hosts, such as ggml, add float controls to a module as they load it. It still matches."""
        return self._by_hash.get(sha256(spirv)) or self._by_hash.get(self._by_body.get(body_hash(spirv), ""), [])

    def earlier_build(self, spirv: bytes) -> str | None:
        return self._earlier.get(body_hash(spirv))


def best_match(candidates: Candidates, constants: Mapping[int, Scalar], width: int) -> Match:
    alike = [(m, v) for m, v in candidates if _has_constants(m, v, constants)]
    of_width = [(m, v) for m, v in alike or candidates if v.wave in (0, width)]
    return Match(*(of_width or alike or candidates)[0], bool(alike), [v.name for _, v in of_width if alike])


def _has_constants(manifest: Manifest, variant: Variant, given: Mapping[int, Scalar]) -> bool:
    return all(
        pack_scalar(c.type, given.get(c.id, c.default)) == pack_scalar(c.type, variant.constants[c.name])
        for c in manifest.interfaces[variant.interface].constants
        if c.name in variant.constants and c.name not in manifest.kernels[variant.kernel].settable
    )
