"""Finds and decodes the instructions of a SPIR-V binary, each only when it is asked for."""

import bisect
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple, TypeVar

from shadergen.base.errors import ShadergenError
from shadergen.spirv._grammar import OPCODES, OPS, id_operands, op_name

_MAGIC = 0x07230203
HEADER_WORDS = 5
K = TypeVar("K")
V = TypeVar("V")


class SpirvError(ShadergenError):
    """Bytes that are not a well-formed module."""


class Instruction(NamedTuple):
    op: str
    type: int
    result: int
    args: tuple[int, ...]  # the words after the result
    line: tuple[int, ...] = ()  # the id of a file's name and a line in it, if the module says
    site: int = -1  # its position in `Module.body`

    @property
    def ids(self) -> tuple[int, ...]:
        """The operands that are ids."""
        return id_operands(self.op, self.args)


def string(words: tuple[int, ...]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")


@cache
def _unpacker(count: int) -> Callable[[bytes, int], tuple[int, ...]]:
    """A function that reads `count` words from a byte offset."""
    return struct.Struct(f"<{count}I").unpack_from


def _words_of(data: bytes) -> memoryview:
    if len(data) < 4 * HEADER_WORDS or len(data) % 4 or int.from_bytes(data[:4], "little") != _MAGIC:
        raise SpirvError("not a SPIR-V module")
    return memoryview(data).cast("I")


class OnDemand(Mapping[K, V]):
    """Decodes each value on first use, from the instruction at word `starts[key]`. Keys come in the module's order."""

    def __init__(self, starts: dict[K, int], read: Callable[[int], V]) -> None:
        self._starts, self._read = starts, read
        self._values: dict[K, V] = {}

    def __getitem__(self, key: K) -> V:
        if key not in self._values:
            self._values[key] = self._read(self._starts[key])
        return self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._starts

    def __iter__(self) -> Iterator[K]:
        return iter(sorted(self._starts, key=self._starts.__getitem__))

    def __len__(self) -> int:
        return len(self._starts)


class Section:
    """The instructions from word `first` up to the opcode `stop`. `section["OpName"]` lists those of one kind.

    An instruction is known by its start: the index of its first word, which holds its length and opcode.
    """

    def __init__(self, data: bytes, first: int, stop: int | None = None) -> None:
        self._data, self.words = data, _words_of(data)
        self._found: dict[str, list[Instruction]] = {}
        words, at, end = self.words, first, len(self.words)
        starts, by_code = [], defaultdict[int, list[int]](list)
        while at < end:  # a build spends more time here than in any other Python
            head = words[at]
            if (code := head & 0xFFFF) == stop:
                break
            starts.append(at)
            by_code[code].append(at)
            at += head >> 16 or end  # a length of 0 jumps past the end, and so is an error too
        if at > end:
            raise self._wrong_length(starts[-1])
        self.first, self.end, self.starts, self._by_code = first, at, starts, by_code

    def _wrong_length(self, at: int) -> SpirvError:
        return SpirvError(f"malformed SPIR-V: {op_name(self.words[at] & 0xFFFF)} at word {at} has a wrong length")

    def ops(self) -> list[str]:
        """The names of the opcodes that occur."""
        return list(map(op_name, self._by_code))

    def starts_of(self, op: str) -> list[int]:
        return self._by_code.get(OPCODES[op], [])

    def __getitem__(self, op: str) -> list[Instruction]:
        if op not in self._found:
            self._found[op] = list(map(self.decode, self.starts_of(op)))
        return self._found[op]

    def decode(self, at: int, line: tuple[int, ...] = (), site: int = -1) -> Instruction:
        words = self.words
        count, code = divmod(words[at], 0x10000)
        op, results = OPS.get(code) or (f"Op{code}", 0)
        if count <= results:
            raise self._wrong_length(at)
        type, result = words[at + 1] if results == 2 else 0, words[at + results] if results else 0
        args = _unpacker(count - 1 - results)(self._data, 4 * (at + 1 + results))
        return tuple.__new__(Instruction, (op, type, result, args, line, site))  # quicker than Instruction(...)

    def operands(self, at: int, skip: int) -> tuple[int, ...]:
        """An instruction's operand words, after the first `skip`."""
        if (count := (self.words[at] >> 16) - 1 - skip) < 0:
            raise self._wrong_length(at)
        return _unpacker(count)(self._data, 4 * (at + 1 + skip))

    def text(self, at: int, skip: int) -> str:
        """The string that follows an instruction's first `skip` operands."""
        text = self._data[4 * (at + 1 + skip) : 4 * (at + (self.words[at] >> 16))]
        return text.partition(b"\0")[0].decode(errors="replace")

    def results(self, prefix: str = "Op") -> dict[int, int]:
        """For each id that an opcode named `prefix`... defines, the start of that instruction."""
        found: dict[int, int] = {}
        for code, starts in self._by_code.items():
            op, results = OPS.get(code, ("", 0))
            if results and op.startswith(prefix):
                ids = map(self.words[results:].__getitem__, starts)  # `words[at + results]` for each start
                found.update(zip(ids, starts, strict=True))
        return found

    def holding(self, word: int) -> Iterator[Instruction]:
        """The instructions that hold this word anywhere: as a result, as an id, or as a literal that equals it."""
        pattern, at = word.to_bytes(4, "little"), 4 * self.first
        while (at := self._data.find(pattern, at, 4 * self.end)) >= 0:
            if at % 4:  # the bytes straddle two words
                at += 1
                continue
            start = self.starts[bisect.bisect(self.starts, at // 4) - 1]
            yield self.decode(start)
            at = 4 * (start + (self.words[start] >> 16))
