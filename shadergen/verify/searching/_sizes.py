"""The numbers at whose multiples a variant is likely to go wrong."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from shadergen.manifest import Manifest, Variant
from shadergen.spirv import Module
from shadergen.targets import uses_subgroups

_LARGEST, _MOST_OTHERS = 1 << 16, 16
_DIVIDING = ("OpUDiv", "OpSDiv", "OpUMod", "OpSMod", "OpSRem")
_SHIFTING = ("OpShiftLeftLogical", "OpShiftRightLogical", "OpShiftRightArithmetic")
_COMPUTING = ("OpIAdd", "OpISub", "OpIMul", "OpIEqual", "OpINotEqual", "OpULess", "OpSLess", "OpUGreater", "OpSGreater")


class Sizes(NamedTuple):
    blocks: list[int]  # by which it divides its work
    others: list[int]  # that it computes with


COMMON = Sizes([32, 64, 128, 256], [4, 8, 16])


def sizes_of(manifest: Manifest, variant: Variant, spirv: bytes) -> Sizes:
    module, width = Module(spirv), variant.local_size[0]
    numbers = _integers(module, manifest, variant)
    subgroups = [variant.wave] if variant.wave else [32, 64] * uses_subgroups(manifest.needs[variant.needs])
    arrays = [numbers.get(array.length, 0) for array in module.types_made_by("OpTypeArray")]
    vectors = {array.element.count for array in module.types_made_by("OpTypeRuntimeArray")} - {0}
    settings = [n for n in (*variant.axes.values(), *variant.constants.values()) if type(n) is int]
    computed = Counter(_operands(module, numbers))
    blocks = {*variant.local_size, math.prod(variant.local_size), *variant.tile, *subgroups, *arrays}
    blocks |= {*vectors, *(width * n for n in vectors), *(n for n, divides in computed if divides)}
    others = [*settings, *(width * n for n in settings), *(n for (n, _), _ in computed.most_common())]
    others.append(variant.shared_bytes // 4)  # of an array whose length a formula gives
    kept = [n for n in dict.fromkeys(others) if 2 < n <= _LARGEST and n not in blocks]
    return Sizes(sorted(n for n in blocks if 1 < n <= _LARGEST) or COMMON.blocks, kept[:_MOST_OTHERS])


def _integers(module: Module, manifest: Manifest, variant: Variant) -> dict[int, int]:
    """The module's constants by their ids, with the variant's values in place."""
    names = {constant.id: constant.name for constant in manifest.interfaces[variant.interface].constants}
    found = {}
    for i in (*module.by_op["OpConstant"], *module.by_op["OpSpecConstant"]):
        if module.types[i.type].scalar[0] in "iu":
            name = names.get(module.decorations[i.result].get("SpecId", (-1,))[0], "")
            found[i.result] = int(variant.constants.get(name, i.args[0]))
    return found


def _operands(module: Module, numbers: dict[int, int]) -> Iterator[tuple[int, bool]]:
    """Each number that an instruction computes with, and whether it divides by that."""
    for op, instructions in module.body_by_op.items():
        is_arithmetic = op.startswith((*_DIVIDING, *_SHIFTING, *_COMPUTING, "OpBitwiseAnd"))
        for n in (numbers[id] for i in instructions if is_arithmetic for id in i.args if id in numbers):
            if op in _SHIFTING:
                yield (1 << n if 0 <= n < 32 else 0), False
            elif op == "OpBitwiseAnd":
                yield (n + 1 if n < 2**31 else 2**32 - n), False  # a mask of the low bits, or of all but those
            else:
                yield n, op in _DIVIDING
