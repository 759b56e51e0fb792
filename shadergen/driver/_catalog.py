"""Recognises a program's modules as variants of a manifest."""

import struct
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shadergen.base.files import sha256
from shadergen.manifest import Manifest, Scalar, Variant, pack_scalar

# Opcodes: OpExtension, OpExtInstImport, OpMemoryModel, OpEntryPoint, OpExecutionMode(Id) and OpCapability.
_PREAMBLE = {10, 11, 14, 15, 16, 331, 17}


class Match(NamedTuple):
    manifest: Manifest
    variant: Variant  # the one that gives the pipeline its name
    variants: list[str]  # all that the pipeline is an instance of


class Catalog:
    def __init__(self, manifest: Manifest | None = None, folder: Path = Path()) -> None:
        self._folder = folder
        self._by_hash: dict[str, list[tuple[Manifest, Variant]]] = defaultdict(list)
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
        return {_body_hash((self._folder / path).read_bytes()): digest for digest, path in self._paths.items()}

    def match(self, spirv: bytes, constants: Mapping[int, Scalar], width: int) -> Match | None:
        """Some hosts, such as ggml, add float controls to a module as they load it. It still matches."""
        found = self._by_hash.get(sha256(spirv)) or self._by_hash.get(self._by_body.get(_body_hash(spirv), ""))
        if not found:
            return None
        fitting = [(m, v) for m, v in found if v.wave in (0, width) and _has_constants(m, v, constants)]
        return Match(*(fitting or found)[0], [variant.name for _, variant in fitting])


def _has_constants(manifest: Manifest, variant: Variant, given: Mapping[int, Scalar]) -> bool:
    return all(
        pack_scalar(c.type, given.get(c.id, c.default)) == pack_scalar(c.type, variant.constants[c.name])
        for c in manifest.interfaces[variant.interface].constants
        if c.name in variant.constants and c.name not in manifest.kernels[variant.kernel].settable
    )


def _body_hash(spirv: bytes) -> str:
    """The hash of what follows the header and the preamble."""
    at = 20
    while at < len(spirv) and (head := struct.unpack_from("<HH", spirv, at))[0] in _PREAMBLE and head[1]:
        at += 4 * head[1]
    return sha256(spirv[at:])
