"""Turns a count of work items into workgroup counts."""

import operator
from typing import Any

from shadergen._errors import ArgumentError
from shadergen.manifest import Variant


def workgroups(variant: Variant, grid: Any, most: tuple[int, int, int]) -> tuple[int, int, int]:
    try:
        items = [operator.index(n) for n in grid] if hasattr(grid, "__len__") else [operator.index(grid)]
    except TypeError:
        items = []
    if not 1 <= len(items) <= 3 or min(items) < 0:
        raise ArgumentError(f"{variant.name}: the grid must be one to three counts of work items, not {grid!r}")
    items += (1, 1)
    tile = variant.tile
    groups = [-(-items[0] // tile[0]), -(-items[1] // tile[1]), -(-items[2] // tile[2])]
    if 0 in groups:
        return 0, 0, 0
    if variant.fold:
        axis = "xy".index(variant.fold)
        if items[2] != 1:
            raise ArgumentError(f"{variant.name} folds {variant.fold} into z, so z must be 1, not {items[2]}")
        if groups[axis] > most[axis] * most[2]:
            raise ArgumentError(
                f"{variant.name}: {groups[axis]} workgroups in {variant.fold} pass the device's limit "
                f"of {most[axis] * most[2]}, even folded into z"
            )
        # The fewest layers, evenly filled, leave less than one surplus group a layer.
        groups[2] = -(-groups[axis] // most[axis])
        groups[axis] = -(-groups[axis] // groups[2])
    for axis in range(3):
        if groups[axis] > most[axis]:
            raise ArgumentError(
                f"{variant.name}: {items[axis]} work items make {groups[axis]} workgroups in {'xyz'[axis]}; "
                f"maxComputeWorkGroupCount[{axis}] is {most[axis]}",
                hint=None if variant.fold else "set `fold` under [dispatch], and use the folded group index",
            )
    return groups[0], groups[1], groups[2]
