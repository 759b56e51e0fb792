"""Scalars of any width, whose operators add instructions to a graph. With them, a formula reads as it does in GLSL.

The interpreter computes only in 32 and 64 bits. A narrower integer is kept with zeros above it, and a narrower float
as its own bits, which are widened for each operation and rounded after it. A boolean is an Int of 0 or all ones.
"""

import struct
from typing import NamedTuple, Self

from shadergen.emulator._interface import NARROW_FORMATS, TO_NEAREST, TO_ODD
from shadergen.emulator.translate._folding import TRUE
from shadergen.emulator.translate._graph import Graph, Words

_BITWISE = ("and", "or", "xor")
_MAY_CARRY = ("add", "sub", "mul", "shl")


class Number:
    __slots__ = ("bits", "graph", "words")

    def __init__(self, graph: Graph, bits: int, words: Words) -> None:
        self.graph, self.bits, self.words = graph, bits, words

    @property
    def word(self) -> int:
        return self.words[0]

    def like(self, words: Words) -> Self:
        return type(self)(self.graph, self.bits, words)

    def where(self, condition: "Int", otherwise: Self) -> Self:
        pairs = zip(self.words, otherwise.words, strict=True)
        return self.like(tuple([self.graph.select(condition.word, a, b) for a, b in pairs]))

    def as_int(self) -> "Int":
        return Int(self.graph, self.bits, self.words)

    def _run(self, name: str, operands: Words) -> Words:
        graph = self.graph
        return graph.compute_wide(f"{name}64", *operands) if self.bits == 64 else (graph.compute(name, *operands),)


class Int(Number):
    """It has no sign of its own: each operation says how to read it."""

    __slots__ = ()

    @classmethod
    def constant(cls, graph: Graph, value: int, bits: int = 32) -> "Int":
        value &= (1 << bits) - 1
        return cls(graph, bits, tuple([graph.constant(value >> shift) for shift in range(0, bits, 32)]))

    def of(self, value: "Int | int") -> "Int":
        return Int.constant(self.graph, value, self.bits) if isinstance(value, int) else value

    def masked(self, words: Words) -> "Int":
        if self.bits < 32:
            words = (self.graph.compute("and", words[0], self.graph.constant((1 << self.bits) - 1)),)
        return self.like(words)

    def extended(self) -> Words:
        if self.bits >= 32:
            return self.words
        spare = self.graph.constant(32 - self.bits)
        return (self.graph.compute("sar", self.graph.compute("shl", self.word, spare), spare),)

    def apply(self, name: str, *others: "Int | int") -> "Int":
        operands = [self, *map(self.of, others)]
        if name in _BITWISE:
            columns = zip(*[x.words for x in operands], strict=True)
            return self.like(tuple([self.graph.compute(name, *column) for column in columns]))
        words = self._run(name, tuple([word for x in operands for word in x.words]))
        return self.masked(words) if name in _MAY_CARRY else self.like(words)

    def apply_signed(self, name: str, other: "Int | int") -> "Int":
        return self.masked(self._run(name, self.extended() + self.of(other).extended()))

    def test(self, name: str, other: "Int | int") -> "Int":
        """`name` is a comparison, such as "eq" or "slt"."""
        b = self.of(other)
        operands = self.extended() + b.extended() if name[0] == "s" else self.words + b.words
        return Int(self.graph, 32, self._run(name, operands)[:1])

    def resized(self, bits: int, *, signed: bool = False) -> "Int":
        graph = self.graph
        if bits == self.bits:
            return self
        low = self.extended()[0] if signed and bits > self.bits else self.masked(self.words).word
        if bits == 64:
            return Int(graph, 64, (low, graph.compute("sar", low, graph.constant(31)) if signed else graph.constant(0)))
        return Int(graph, bits, ()).masked((low,))

    def shifted(self, name: str, count: "Int | int") -> "Int":
        count = self.of(count).resized(self.bits if self.bits == 64 else 32)
        words = self._run(name, (self.extended() if name == "sar" else self.masked(self.words).words) + count.words)
        return self.like(words) if name == "shr" else self.masked(words)

    def __add__(self, other: "Int | int") -> "Int":
        return self.apply("add", other)

    def __sub__(self, other: "Int | int") -> "Int":
        return self.apply("sub", other)

    def __mul__(self, other: "Int | int") -> "Int":
        return self.apply("mul", other)

    def __and__(self, other: "Int | int") -> "Int":
        return self.apply("and", other)

    def __or__(self, other: "Int | int") -> "Int":
        return self.apply("or", other)

    def __xor__(self, other: "Int | int") -> "Int":
        return self.apply("xor", other)

    def __lshift__(self, count: "Int | int") -> "Int":
        return self.shifted("shl", count)

    def __rshift__(self, count: "Int | int") -> "Int":
        return self.shifted("shr", count)

    def __invert__(self) -> "Int":
        return self ^ -1

    def __neg__(self) -> "Int":
        return self.of(0) - self


class Float(Number):
    __slots__ = ("format",)

    def __init__(self, graph: Graph, bits: int, words: Words, format: str = "") -> None:
        self.graph, self.bits, self.words, self.format = graph, bits, words, format or f"f{bits}"

    @classmethod
    def constant(cls, graph: Graph, value: float, bits: int = 64) -> "Float":
        data = struct.pack("<d" if bits == 64 else "<f", value)
        return cls(graph, bits, Int.constant(graph, int.from_bytes(data, "little"), bits).words)

    def like(self, words: Words) -> Self:
        return type(self)(self.graph, self.bits, words, self.format)

    def of(self, value: "Float | float") -> "Float":
        if isinstance(value, Float):
            return value
        return self.rounded(Float.constant(self.graph, value, max(self.bits, 32)))

    def widened(self) -> "Float":
        """As an f32, if it is narrower."""
        graph = self.graph
        if self.bits >= 32:
            return self
        if self.format == "f16":
            word = graph.compute("from_half", self.word)
        elif self.format == "bf16":
            word = graph.compute("shl", self.word, graph.constant(16))
        else:
            word = graph.compute("widen", self.word, graph.constant(NARROW_FORMATS[self.format]))
        return Float(graph, 32, (word,))

    def as_double(self) -> "Float":
        if self.bits == 64:
            return self
        return Float(self.graph, 64, self.graph.compute_wide("to_double", self.widened().word, self.graph.constant(0)))

    def rounded(self, value: "Float", rounding: int = TO_NEAREST, *, saturates: bool = False) -> "Float":
        """Another float, in this one's format."""
        graph = self.graph
        if self.bits == 64:
            return value.as_double()
        if value.bits == 64:
            first = Int.constant(graph, rounding if self.bits == 32 else TO_ODD, 64)
            value = Float(graph, 32, graph.compute_wide("from_double", *value.words, *first.words)[:1])
        word = value.widened().word
        if self.format == "f16" and rounding == TO_NEAREST and not saturates:
            word = graph.compute("to_half", word)
        elif self.bits < 32:
            format, mode = graph.constant(NARROW_FORMATS[self.format]), graph.constant(rounding | saturates << 2)
            word = graph.compute("narrow", word, format, mode)
        return self.like((word,))

    def ask(self, name: str, *others: "Float | float") -> Words:
        """Runs an instruction on the widened operands."""
        return self._run(name, tuple([word for x in (self, *map(self.of, others)) for word in x.widened().words]))

    def apply(self, name: str, *others: "Float | float") -> "Float":
        words = self.ask(name, *others)
        return self.like(words) if self.bits >= 32 else self.rounded(Float(self.graph, 32, words))

    def test(self, name: str, other: "Float | float") -> Int:
        """`name` is a comparison, such as "feq"."""
        return Int(self.graph, 32, self.ask(name, other)[:1])

    def is_nan(self) -> Int:
        return self.test("fne", self)

    def is_infinite(self) -> Int:
        return abs(self.widened()).test("feq", float("inf"))

    def differs(self, other: "Float") -> Int:
        """Two NaNs count as equal."""
        return self.test("fne", other) & ~(self.is_nan() & other.is_nan())

    def sign_bit(self) -> Int:
        return self.as_int() & 1 << self.bits - 1

    def __add__(self, other: "Float | float") -> "Float":
        return self.apply("fadd", other)

    def __sub__(self, other: "Float | float") -> "Float":
        return self.apply("fsub", other)

    def __mul__(self, other: "Float | float") -> "Float":
        return self.apply("fmul", other)

    def __truediv__(self, other: "Float | float") -> "Float":
        return self.apply("fdiv", other)

    def __rsub__(self, other: float) -> "Float":
        return self.of(other) - self

    def __rtruediv__(self, other: float) -> "Float":
        return self.of(other) / self

    def __lt__(self, other: "Float | float") -> Int:
        return self.test("flt", other)

    def __le__(self, other: "Float | float") -> Int:
        return self.test("fle", other)

    def __gt__(self, other: "Float | float") -> Int:
        return self.of(other) < self

    def __ge__(self, other: "Float | float") -> Int:
        return self.of(other) <= self

    def __neg__(self) -> "Float":
        return self.like((self.as_int() ^ 1 << self.bits - 1).words)

    def __abs__(self) -> "Float":
        return self.like((self.as_int() & (1 << self.bits - 1) - 1).words)


class Term(NamedTuple):
    """One side of a sum or a difference."""

    value: Float
    is_negated: bool = False


def boolean(graph: Graph, value: bool) -> Int:
    return Int.constant(graph, TRUE * value)
