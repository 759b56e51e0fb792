"""The specialization constants that the host sets, and the sizes that follow from them."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from shadergen.base.errors import ArgumentError, suggest
from shadergen.manifest import Manifest, Scalar, Variant, only_variant, pack_scalar
from shadergen.spirv import reflect_alone

ConstantKey = str | int  # a constant's name or id


class Specialization(NamedTuple):
    """A variant whose entry and needs hold the real sizes, with nothing left to the host."""

    manifest: Manifest
    variant: Variant
    constants: dict[int, Scalar]  # by id


def constant_keys(manifest: Manifest, variants: Iterable[Variant]) -> frozenset[ConstantKey]:
    """The names and ids of all constants that any of the variants has."""
    interfaces = (manifest.interfaces[key] for key in {variant.interface for variant in variants})
    return frozenset(key for interface in interfaces for c in interface.constants for key in (c.name or c.id, c.id))


def specialize(
    manifest: Manifest,
    variant: Variant,
    given: Mapping[Any, Any],
    spirv: Callable[[], bytes],
    known: Collection[ConstantKey] = (),
) -> Specialization:
    """Applies the caller's constants. Those in `known` are passed over if this variant's module lacks them."""
    declared, settable = manifest.interfaces[variant.interface].constants, manifest.kernels[variant.kernel].settable
    values = {c.id: variant.constants[c.name] for c in declared if c.name in variant.constants}
    fixed, chosen = {c.id for c in declared if c.id in values and c.name not in settable}, dict[int, Scalar]()
    by_key: dict[ConstantKey, Any] = {key: c for c in declared for key in (c.name or c.id, c.id)}
    for key, value in given.items():
        if key not in by_key and key in known:
            continue
        constant = by_key.get(key)
        if not constant or (constant.id in fixed and not np.array_equal(value, values[constant.id])):
            free = [c.name or str(c.id) for c in declared if c.id not in fixed]
            hint = f"the kernel file fixes it at {values[constant.id]}" if constant else suggest(str(key), free)
            raise ArgumentError(f"{variant.kernel} has no constant {key!r} that the caller sets", hint=hint)
        if constant.type == "bool" and isinstance(value, int | np.integer) and value in (0, 1):
            value = bool(value)  # C hosts pass a VkBool32
        try:
            pack_scalar(constant.type, value)
        except ValueError as error:
            raise ArgumentError(f"{variant.name}: constant {key}: {error}") from None
        number = np.asarray(value).item()
        if chosen.setdefault(constant.id, number) != number and not math.isnan(number):
            raise ArgumentError(f"{variant.name}: constant {constant.name} is given by name and by id, with two values")
    if not variant.depends_on_host:
        return Specialization(manifest, variant, values | chosen)
    sizes = (reflection := reflect_alone(spirv())).specialize(values | chosen)
    if sizes.problem:
        raise ArgumentError(f"{variant.name}: with these constants, {sizes.problem}")
    tile = sizes.local_size if "tile" in variant.depends_on_host else variant.tile
    resolved = replace(
        variant, depends_on_host={}, local_size=sizes.local_size, shared_bytes=sizes.shared_bytes, tile=tile
    )
    needs = replace(manifest.needs[variant.needs], matrices=sizes.needs.matrices, matrix_types=sizes.needs.matrix_types)
    interface = reflection.with_descriptor_counts(manifest.interfaces[variant.interface], values | chosen)
    tables = {"needs": {variant.needs: needs}, "interfaces": {variant.interface: interface}}
    return Specialization(replace(only_variant(manifest, resolved), **tables), resolved, values | chosen)
