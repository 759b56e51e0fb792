"""Sizes that depend on specialization constants, kept as small formulas.

A module is reflected once, and each of its variants evaluates the formulas with its own constants.
"""

import operator
from collections.abc import Callable, Mapping, Sequence

from shadergen.base.interface import Scalar
from shadergen.spirv._grammar import op_name
from shadergen.spirv._outline import Outline
from shadergen.spirv._types import Type, constant_value

# (operation, bits, operands). Operands are earlier nodes, except in "value" and "spec".
Node = tuple[str, int, tuple[int, ...]]


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


_COMPARISONS = {
    "LessThan": operator.lt,
    "LessThanEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEqual": operator.ge,
}
_UNSIGNED: dict[str, Callable[..., int]] = {
    "OpIAdd": operator.add,
    "OpISub": operator.sub,
    "OpIMul": operator.mul,
    "OpUDiv": _quotient,
    "OpUMod": lambda a, b: a % b if b else 0,
    "OpNot": operator.invert,
    "OpUConvert": int,
    "OpShiftLeftLogical": lambda a, b: a << min(b, 64),
    "OpShiftRightLogical": operator.rshift,
    "OpBitwiseOr": operator.or_,
    "OpBitwiseXor": operator.xor,
    "OpBitwiseAnd": operator.and_,
    "OpLogicalOr": operator.or_,
    "OpLogicalAnd": operator.and_,
    "OpLogicalNot": operator.not_,
    "OpLogicalEqual": operator.eq,
    "OpLogicalNotEqual": operator.ne,
    "OpIEqual": operator.eq,
    "OpINotEqual": operator.ne,
    "OpSelect": lambda condition, a, b: a if condition else b,
    "align": lambda size, alignment: -(-size // alignment) * alignment,
    "max": max,
    **{f"OpU{name}": compare for name, compare in _COMPARISONS.items()},
}
_SIGNED: dict[str, Callable[..., int]] = {
    "OpSDiv": _quotient,
    "OpSRem": lambda a, b: a - b * _quotient(a, b),
    "OpSMod": lambda a, b: a % b if b else 0,
    "OpSNegate": operator.neg,
    "OpSConvert": int,
    "OpShiftRightArithmetic": lambda a, b: a >> max(b, 0),
    **{f"OpS{name}": compare for name, compare in _COMPARISONS.items()},
}


def evaluate(nodes: Sequence[Node], constants: Mapping[int, Scalar]) -> list[int]:
    """Every node's value, given values for some constant ids."""
    values: list[int] = []

    def signed(node: int) -> int:
        bits = nodes[node][1]
        return values[node] - (values[node] >> (bits - 1) << bits)

    for op, bits, args in nodes:
        if op == "value":
            value = args[0]
        elif op == "spec":
            value = int(constants.get(args[0], args[1]))
        elif op in _SIGNED:
            value = _SIGNED[op](*map(signed, args))
        else:
            value = _UNSIGNED[op](*(values[arg] for arg in args))
        values.append(int(value) % 2**bits)
    return values


def constant_ids(nodes: Sequence[Node], roots: Sequence[int]) -> set[int]:
    """The specialization constants that `roots` depend on."""
    reached = set(roots)
    for index in reversed(range(len(nodes))):
        if index in reached and nodes[index][0] not in ("value", "spec"):
            reached.update(nodes[index][2])
    return {nodes[index][2][0] for index in reached if nodes[index][0] == "spec"}


class Formulas:
    """Builds the nodes for one module. Each method returns a node's index."""

    def __init__(self, module: Outline) -> None:
        self._module, self._types = module, module.types
        self._nodes: dict[Node, int] = {}
        self._constants: dict[tuple[int, ...], int] = {}
        self.unknown: set[str] = set()

    @property
    def nodes(self) -> list[Node]:
        return list(self._nodes)

    def node(self, op: str, *args: int, bits: int = 63) -> int:
        return self._nodes.setdefault((op, bits, args), len(self._nodes))

    def value(self, value: int) -> int:
        return self.node("value", value)

    def constant(self, id: int, *path: int) -> int:
        """The constant `id`, or the part of it that `path` indexes."""
        if (id, *path) not in self._constants:
            self._constants[id, *path] = self._constant(id, path)
        return self._constants[id, *path]

    def _constant(self, id: int, path: tuple[int, ...]) -> int:
        instruction = self._module.declared[id]
        op, args, type = instruction.op, instruction.args, self._types[instruction.type]
        if op.endswith("ConstantComposite"):
            return self.constant(args[path[0]], *path[1:])
        if op in ("OpConstantNull", "OpUndef"):
            return self.value(0)
        if op != "OpSpecConstantOp":
            value = int(constant_value(op, args, type))
            spec = self._module.decorations[id].get("SpecId")
            return self.node("spec" if spec else "value", *(spec or ()), value, bits=type.bits)
        op, args = op_name(args[0]), args[1:]
        if op == "OpCompositeExtract":
            return self.constant(*args, *path)
        if op == "OpCompositeInsert":
            inside = path[: len(args) - 2] == args[2:]
            return self.constant(args[0], *path[len(args) - 2 :]) if inside else self.constant(args[1], *path)
        if op == "OpVectorShuffle":
            first, index = self._type_of(args[0]).count, args[2 + path[0]]
            return self.constant(args[0], index) if index < first else self.constant(args[1], index - first)
        if op in _SIGNED or op in _UNSIGNED:
            parts = [self.constant(a, *(path if self._type_of(a).parts else ())) for a in args]
            return self.node(op, *parts, bits=type.bits)
        self.unknown.add(f"a size computed with {op}")
        return self.value(1)

    def _type_of(self, id: int) -> Type:
        return self._types[self._module.declared[id].type]

    def size(self, type: Type, matrix_stride: int = 0) -> tuple[int, int]:
        """A type's size in shared memory, and its alignment in bytes.

        Offsets and strides count where the module gives them; otherwise the standard buffer layout does.
        """
        if type.kind == "struct":
            members = [self._module.member_decorations[type.id, n] for n in range(len(type.parts))]
            if not members or "Offset" not in members[0]:
                end, alignment = self.packed(type.parts)
                return self.node("align", end, self.value(alignment)), alignment
            sizes = [self.size(t, m.get("MatrixStride", (0,))[0]) for t, m in zip(type.parts, members, strict=True)]
            ends = [
                self.node("OpIAdd", self.value(m["Offset"][0]), s) for m, (s, _) in zip(members, sizes, strict=True)
            ]
            return self.node("max", self.value(0), *ends), max(alignment for _, alignment in sizes)
        if type.kind in ("array", "matrix"):
            size, alignment = self.size(type.element, matrix_stride)
            given = type.stride if type.kind == "array" else matrix_stride
            stride = self.value(given) if given else self.node("align", size, self.value(alignment))
            count = self.constant(type.length) if type.length else self.value(type.count)
            return self.node("OpIMul", stride, count), alignment
        scalar, count = max(type.bits // 8, 1), type.count or 1
        return self.value(scalar * count), scalar * (count + (count == 3))

    def packed(self, types: Sequence[Type]) -> tuple[int, int]:
        """The size and alignment of these types one after another."""
        end, widest = self.value(0), 1
        for size, alignment in map(self.size, types):
            end = self.node("OpIAdd", self.node("align", end, self.value(alignment)), size)
            widest = max(widest, alignment)
        return end, widest
