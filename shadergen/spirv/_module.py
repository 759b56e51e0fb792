"""Splits a SPIR-V binary into instructions and indexes its declarations."""

import json
import struct
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shadergen._errors import ShadergenError

_MAGIC = 0x07230203
_GRAMMAR = json.loads(Path(__file__).with_name("grammar.json").read_bytes())
# Each opcode's name, and how many of "result type" and "result" lead its operands.
_OPS: dict[int, tuple[str, int]] = {int(code): tuple(entry) for code, entry in _GRAMMAR["Op"].items()}
ENABLERS: dict[str, list[str]] = _GRAMMAR["enablers"]


class SpirvError(ShadergenError):
    """Bytes that are not a well-formed module."""


class Instruction(NamedTuple):
    op: str
    type: int
    result: int
    args: tuple[int, ...]


def enum_name(kind: str, value: int) -> str:
    """An enumerant's name; one newer than our tables goes by its number."""
    return str(_GRAMMAR[kind].get(str(value), f"{kind}{value}"))


def op_name(code: int) -> str:
    return _OPS[code][0] if code in _OPS else f"Op{code}"


def string(words: tuple[int, ...]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")


class Module:
    """The declarations are decoded at once; function bodies only on request, as they are most of it."""

    def __init__(self, data: bytes) -> None:
        if len(data) < 20 or len(data) % 4 or int.from_bytes(data[:4], "little") != _MAGIC:
            raise SpirvError("not a SPIR-V module")
        self._words = struct.unpack(f"<{len(data) // 4}I", data)
        self.version = (self._words[1] >> 16 & 0xFF, self._words[1] >> 8 & 0xFF)
        self.by_op: dict[str, list[Instruction]] = defaultdict(list)
        self.declared: dict[int, Instruction] = {}
        self._bodies = 5
        for instruction in self._decode(5):
            if instruction.op == "OpFunction":
                break
            self._bodies += self._words[self._bodies] >> 16
            self.by_op[instruction.op].append(instruction)
            if instruction.result:
                self.declared[instruction.result] = instruction
        try:
            self._index()
        except (IndexError, ValueError):
            raise SpirvError("malformed SPIR-V: a declaration is cut short") from None

    def _index(self) -> None:
        by_op = self.by_op
        self.capabilities = [enum_name("Capability", i.args[0]) for i in by_op["OpCapability"]]
        self.extensions = [string(i.args) for i in by_op["OpExtension"]]
        self.source_extensions = [string(i.args) for i in by_op["OpSourceExtension"]]
        self.names = {i.args[0]: string(i.args[1:]) for i in by_op["OpName"]}
        self.member_names = {i.args[:2]: string(i.args[2:]) for i in by_op["OpMemberName"]}
        self.decorations: dict[int, dict[str, tuple[int, ...]]] = defaultdict(dict)
        for i in by_op["OpDecorate"]:
            self.decorations[i.args[0]][enum_name("Decoration", i.args[1])] = i.args[2:]
        self.member_decorations: dict[tuple[int, ...], dict[str, tuple[int, ...]]] = defaultdict(dict)
        for i in by_op["OpMemberDecorate"]:
            self.member_decorations[i.args[:2]][enum_name("Decoration", i.args[2])] = i.args[3:]
        modes = by_op["OpExecutionMode"] + by_op["OpExecutionModeId"]
        self.modes = {enum_name("ExecutionMode", i.args[1]): i.args[2:] for i in modes}
        entry = by_op["OpEntryPoint"][0].args
        self.model = enum_name("ExecutionModel", entry[0])
        self.entry, self.entry_name = entry[1], string(entry[2:])
        self.builtins = {
            enum_name("BuiltIn", found["BuiltIn"][0]): target
            for target, found in self.decorations.items()
            if "BuiltIn" in found
        }

    def variables(self, *storage: str) -> list[Instruction]:
        return [i for i in self.by_op["OpVariable"] if enum_name("StorageClass", i.args[0]) in storage]

    def bodies(self, only: Collection[str] | None = None) -> Iterator[Instruction]:
        return self._decode(self._bodies, only)

    @cached_property
    def body_words(self) -> set[int]:
        """Every id that a function uses, and some literals besides."""
        return set(self._words[self._bodies :])

    def _decode(self, at: int, only: Collection[str] | None = None) -> Iterator[Instruction]:
        words, end = self._words, len(self._words)
        while at < end:
            count, code = words[at] >> 16, words[at] & 0xFFFF
            op, results = _OPS.get(code) or (f"Op{code}", 0)
            if count <= results or at + count > end:
                raise SpirvError(f"malformed SPIR-V: {op} at word {at} has a wrong length")
            if only is None or op in only:
                yield Instruction(
                    op,
                    words[at + 1] if results == 2 else 0,
                    words[at + results] if results else 0,
                    words[at + 1 + results : at + count],
                )
            at += count
