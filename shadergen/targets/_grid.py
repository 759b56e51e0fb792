"""Turns a count of work items into workgroup counts."""

import operator
from typing import Any

from shadergen.base.errors import ArgumentError
from shadergen.manifest import Variant


def _three_counts(variant: Variant, given: Any, what: str) -> list[int]:
    try:
        counts = [operator.index(n) for n in given] if hasattr(given, "__len__") else [operator.index(given)]
    except TypeError:
        counts = []
    if not 1 <= len(counts) <= 3 or min(counts) < 0:
        raise ArgumentError(f"{variant.name}: {what}, not {given!r}")
    return [*counts, 1, 1][:3]


def checked_groups(variant: Variant, groups: Any, limit: tuple[int, int, int]) -> tuple[int, int, int]:
    """Workgroup counts that the caller gives outright."""
    x, y, z = counts = _three_counts(variant, groups, "groups must be one to three counts of workgroups")
    for axis in range(3):
        if counts[axis] > limit[axis]:
            raise ArgumentError(
                f"{variant.name}: {counts[axis]} workgroups in {'xyz'[axis]}; "
                f"maxComputeWorkGroupCount[{axis}] is {limit[axis]}"
            )
    return x, y, z


def workgroups(variant: Variant, grid: Any, limit: tuple[int, int, int]) -> tuple[int, int, int]:
    items = _three_counts(variant, grid, "the grid must be one to three counts of work items")
    tile = variant.tile
    groups = [-(-items[0] // tile[0]), -(-items[1] // tile[1]), -(-items[2] // tile[2])]
    if 0 in groups:
        return 0, 0, 0
    if variant.fold:
        axis = "xy".index(variant.fold)
        if items[2] != 1:
            raise ArgumentError(f"{variant.name} folds {variant.fold} into z, so z must be 1, not {items[2]}")
        if groups[axis] > limit[axis] * limit[2]:
            raise ArgumentError(
                f"{variant.name}: {groups[axis]} workgroups in {variant.fold} pass the device's limit "
                f"of {limit[axis] * limit[2]}, even folded into z"
            )
        # The fewest layers, evenly filled, leave less than one surplus group a layer.
        groups[2] = -(-groups[axis] // limit[axis])
        groups[axis] = -(-groups[axis] // groups[2])
    for axis in range(3):
        if groups[axis] > limit[axis]:
            raise ArgumentError(
                f"{variant.name}: {items[axis]} work items make {groups[axis]} workgroups in {'xyz'[axis]}; "
                f"maxComputeWorkGroupCount[{axis}] is {limit[axis]}",
                hint=None if variant.fold else "set `fold` under [dispatch], and use the folded group index",
            )
    return groups[0], groups[1], groups[2]
