"""A variant's sizes as a short program, which a host runs with the constants that it sets.

SPIR-V's operations on constants are rewritten into a few on unsigned numbers, and whatever the host cannot change is
worked out here.
"""

import enum
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from shadergen.manifest import Needs, Scalar, Variant
from shadergen.spirv import Reflection
from shadergen.targets import COMPONENT_TYPES

_ALL_BITS = 2**64 - 1
_COMPONENT_CODES = {name: code for code, name in COMPONENT_TYPES.items()}
_UNKNOWN_COMPONENT = 2**31 - 1
_SUBGROUP_SCOPE = 3


class Op(enum.Enum):
    VALUE = enum.auto()
    CONSTANT = enum.auto()
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    SHIFT_LEFT = enum.auto()
    SHIFT_RIGHT = enum.auto()
    AND = enum.auto()
    OR = enum.auto()
    XOR = enum.auto()
    LESS = enum.auto()
    SELECT = enum.auto()


class Step(NamedTuple):
    """`a`, `b` and `c` are earlier steps. For a constant, `a` is its id and `value` the shader's default."""

    op: Op
    a: int = 0
    b: int = 0
    c: int = 0
    value: int = 0


class Use(enum.Enum):
    A = enum.auto()
    B = enum.auto()
    ACCUMULATOR = enum.auto()
    PRODUCT = enum.auto()


class Matrix(NamedTuple):
    """A cooperative matrix or a product of them. Only a product has a depth, and more than one component type."""

    usage: Use
    rows: int  # a step, as are the next three
    columns: int
    depth: int
    scope: int
    a: int
    b: int
    c: int
    result: int


class Sizes(NamedTuple):
    """Each number is the index of a step."""

    steps: tuple[Step, ...]
    matrices: tuple[Matrix, ...]
    is_valid: int
    shared_bytes: int
    local_size: list[int]
    tile: list[int]


_FOLDS: dict[Op, Callable[..., int]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: lambda a, b: a // b if b else 0,
    Op.SHIFT_LEFT: lambda a, b: a << min(b, 64),
    Op.SHIFT_RIGHT: operator.rshift,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.LESS: operator.lt,
    Op.SELECT: lambda condition, a, b: a if condition else b,
}
_DIRECT = {
    "OpIAdd": Op.ADD, "OpISub": Op.SUBTRACT, "OpIMul": Op.MULTIPLY, "OpUDiv": Op.DIVIDE, "OpSelect": Op.SELECT,
    "OpShiftLeftLogical": Op.SHIFT_LEFT, "OpShiftRightLogical": Op.SHIFT_RIGHT, "OpBitwiseAnd": Op.AND,
    "OpBitwiseOr": Op.OR, "OpBitwiseXor": Op.XOR, "OpLogicalAnd": Op.AND, "OpLogicalOr": Op.OR, "OpULessThan": Op.LESS,
}  # fmt: skip
_SIGNED = ("OpSDiv", "OpSRem", "OpSMod", "OpSNegate", "OpSConvert", "OpShiftRightArithmetic", "OpSLess", "OpSGreater")


class _Program:
    """Each method gives the index of a step. Steps have 64 bits, and wrap."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._indices: dict[Step, int] = {}
        self.zero, self.one = self.value(0), self.value(1)

    def add(self, step: Step) -> int:
        if step not in self._indices:
            self._indices[step] = len(self._steps)
            self._steps.append(step)
        return self._indices[step]

    def value(self, value: int) -> int:
        return self.add(Step(Op.VALUE, value=int(value) & _ALL_BITS))

    def apply(self, op: Op, *operands: int) -> int:
        if all(self._steps[operand].op is Op.VALUE for operand in operands):
            return self.value(_FOLDS[op](*(self._steps[operand].value for operand in operands)))
        return self.add(Step(op, *operands))

    def is_between(self, x: int, low: int, high: int) -> int:
        """Whether low <= x < high."""
        return self.apply(Op.LESS, self.apply(Op.SUBTRACT, x, self.value(low)), self.value(high - low))

    def sign_extended(self, x: int, bits: int) -> int:
        sign = self.value(1 << bits - 1)
        return self.apply(Op.SUBTRACT, self.apply(Op.XOR, x, sign), sign)

    def lower(self, nodes: Sequence[tuple[str, int, tuple[int, ...]]], fixed: Mapping[int, Scalar]) -> list[int]:
        """The step for each node of a module's formulas. `fixed` has the constants that the host cannot set."""
        steps: list[int] = []
        for op, bits, args in nodes:
            if op == "value":
                step = self.value(args[0])
            elif op == "spec" and args[0] in fixed:
                step = self.value(int(fixed[args[0]]))
            elif op == "spec":
                step = self.add(Step(Op.CONSTANT, args[0], value=args[1] & _ALL_BITS))
            elif op.startswith(_SIGNED):
                step = self._signed(op, *(self.sign_extended(steps[arg], nodes[arg][1]) for arg in args))
            else:
                step = self._unsigned(op, *(steps[arg] for arg in args))
            steps.append(self.apply(Op.AND, step, self.value(2**bits - 1)))
        return steps

    def _unsigned(self, op: str, *operands: int) -> int:
        apply, a, b = self.apply, operands[0], operands[-1]
        match op:
            case "OpUConvert":
                return a
            case "OpNot":
                return apply(Op.XOR, a, self.value(-1))
            case "OpLogicalNot":
                return self._is_zero(a)
            case "OpIEqual" | "OpLogicalEqual":
                return self._is_zero(apply(Op.XOR, a, b))
            case "OpINotEqual" | "OpLogicalNotEqual":
                return apply(Op.LESS, self.zero, apply(Op.XOR, a, b))
            case "OpUGreaterThan":
                return apply(Op.LESS, b, a)
            case "OpULessThanEqual":
                return self._is_zero(apply(Op.LESS, b, a))
            case "OpUGreaterThanEqual":
                return self._is_zero(apply(Op.LESS, a, b))
            case "OpUMod":
                return apply(Op.SELECT, b, self._remainder(a, b, apply(Op.DIVIDE, a, b)), self.zero)
            case "align":
                padded = apply(Op.ADD, a, apply(Op.SUBTRACT, b, self.one))
                return apply(Op.MULTIPLY, apply(Op.DIVIDE, padded, b), b)
            case "max":
                return reduce(lambda x, y: apply(Op.SELECT, apply(Op.LESS, x, y), y, x), operands)
        return apply(_DIRECT[op], *operands)

    def _signed(self, op: str, *operands: int) -> int:
        apply, a, b = self.apply, operands[0], operands[-1]
        match op:
            case "OpSConvert":
                return a
            case "OpSNegate":
                return apply(Op.SUBTRACT, self.zero, a)
            case "OpShiftRightArithmetic":
                sign, count = self._sign(a), apply(Op.SELECT, self._sign(b), self.zero, b)
                return apply(Op.XOR, apply(Op.SHIFT_RIGHT, apply(Op.XOR, a, sign), count), sign)
            case "OpSDiv":
                quotient = apply(Op.DIVIDE, self._negated_if(a, a), self._negated_if(b, b))
                return self._negated_if(quotient, apply(Op.XOR, a, b))
            case "OpSRem":
                return self._remainder(a, b, self._signed("OpSDiv", a, b))
            case "OpSMod":  # it takes the sign of b
                rest = self._signed("OpSRem", a, b)
                turned = apply(Op.ADD, rest, apply(Op.AND, b, self._sign(apply(Op.XOR, rest, b))))
                return apply(Op.SELECT, b, apply(Op.SELECT, rest, turned, self.zero), self.zero)
        # A comparison. With their top bits flipped, signed numbers order as unsigned ones do.
        return self._unsigned(f"OpU{op[3:]}", *(apply(Op.XOR, x, self.value(2**63)) for x in operands))

    def _is_zero(self, x: int) -> int:
        return self.apply(Op.LESS, x, self.one)

    def _sign(self, x: int) -> int:
        """All ones if x is negative, else 0."""
        return self.apply(Op.SUBTRACT, self.zero, self.apply(Op.SHIFT_RIGHT, x, self.value(63)))

    def _negated_if(self, x: int, negative: int) -> int:
        return self.apply(Op.SELECT, self._sign(negative), self.apply(Op.SUBTRACT, self.zero, x), x)

    def _remainder(self, a: int, b: int, quotient: int) -> int:
        return self.apply(Op.SUBTRACT, a, self.apply(Op.MULTIPLY, b, quotient))

    def finish(
        self, matrices: Sequence[Matrix], is_valid: int, shared: int, local_size: Sequence[int], tile: Sequence[int]
    ) -> Sizes:
        """Keeps only the steps that these results need."""
        steps: list[Step] = []
        kept: dict[int, int] = {}
        needed = {is_valid, shared, *local_size, *tile, *(step for matrix in matrices for step in matrix[1:5])}
        for index in reversed(range(len(self._steps))):
            if index in needed:
                needed.update(self._operands(index))
        for index in sorted(needed):
            step, operands = self._steps[index], [kept[operand] for operand in self._operands(index)]
            kept[index] = len(steps)
            steps.append(Step(step.op, *operands) if operands else step)
        return Sizes(
            tuple(steps),
            tuple(
                Matrix(m.usage, kept[m.rows], kept[m.columns], kept[m.depth], kept[m.scope], *m[5:]) for m in matrices
            ),
            kept[is_valid],
            kept[shared],
            [kept[step] for step in local_size],
            [kept[step] for step in tile],
        )

    def _operands(self, index: int) -> tuple[int, ...]:
        op, a, b, c, _ = self._steps[index]
        return () if op in (Op.VALUE, Op.CONSTANT) else (a, b, c) if op is Op.SELECT else (a, b)


def _matrix(usage: Use, rows: int, columns: int, depth: int, scope: int, *types: str) -> Matrix:
    a, b, c, result = (_COMPONENT_CODES.get(type, _UNKNOWN_COMPONENT) for type in (types * 4)[:4])
    return Matrix(usage, rows, columns, depth, scope, a, b, c, result)


def fixed_sizes(variant: Variant, needs: Needs) -> Sizes:
    """For a variant whose sizes the host cannot change."""
    program = _Program()

    def values(*numbers: int) -> list[int]:
        return list(map(program.value, numbers))

    def matrix(usage: Use, shape: tuple[int, int, int], scope: str, *types: str) -> Matrix:
        rows, columns, depth, code = values(*shape, _SUBGROUP_SCOPE if scope == "subgroup" else 0)
        return _matrix(usage, rows, columns, depth, code, *types)

    matrices = [matrix(Use.PRODUCT, (p.m, p.n, p.k), p.scope, p.a, p.b, p.c, p.result) for p in needs.matrices]
    matrices += [matrix(Use[t.use.upper()], (t.rows, t.columns, 0), t.scope, t.type) for t in needs.matrix_types]
    shared = program.value(variant.shared_bytes)
    return program.finish(matrices, program.one, shared, values(*variant.local_size), values(*variant.tile))


def open_sizes(variant: Variant, reflection: Reflection, fixed: Mapping[int, Scalar]) -> Sizes:
    """For a variant whose sizes follow the host's constants. `fixed` has the values of the others, by id."""
    program = _Program()
    steps = program.lower(reflection.nodes, fixed)
    local_size = [steps[node] for node in reflection.local_size]
    checks = [program.is_between(step, 1, 2**32) for step in local_size]
    for node, is_signed in reflection.array_lengths:
        length = program.sign_extended(steps[node], reflection.nodes[node][1]) if is_signed else steps[node]
        checks.append(program.is_between(length, 1, 2**31))
    matrices = []
    for product in reflection.products:
        m, n, k, scope = (steps[node] for node in product.sizes)
        matrices.append(_matrix(Use.PRODUCT, m, n, k, scope, *product.types))
    for type in reflection.matrix_types:
        rows, columns, _, scope = (steps[node] for node in type.sizes)
        usage = list(Use)[reflection.nodes[type.sizes[2]][2][-1]]  # a shader's use is a plain value
        matrices.append(_matrix(usage, rows, columns, program.zero, scope, *type.types))
        checks += [program.is_between(size, 1, 2**32) for size in (rows, columns)]
    is_valid = reduce(lambda a, b: program.apply(Op.AND, a, b), dict.fromkeys(checks))
    tile = local_size if "tile" in variant.depends_on_host else list(map(program.value, variant.tile))
    return program.finish(matrices, is_valid, steps[reflection.shared_bytes], local_size, tile)
