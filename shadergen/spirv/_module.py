"""Decodes a SPIR-V binary into instructions, and indexes its declarations."""

import struct
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from shadergen._errors import ShadergenError
from shadergen.spirv._grammar import OPS, enum_name, id_operands
from shadergen.spirv._types import Type, read_types

_MAGIC = 0x07230203
_OP_LINE, _OP_FUNCTION, _OP_LABEL, _OP_NO_LINE = 8, 54, 248, 317
_HEADER_WORDS = 5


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


class Module:
    """Declarations are decoded at once. Function bodies, which are most of a module, wait until they are needed."""

    def __init__(self, data: bytes) -> None:
        if len(data) < 20 or len(data) % 4 or int.from_bytes(data[:4], "little") != _MAGIC:
            raise SpirvError("not a SPIR-V module")
        self._words = struct.unpack(f"<{len(data) // 4}I", data)
        self.version = (self._words[1] >> 16 & 0xFF, self._words[1] >> 8 & 0xFF)
        self.id_bound: int = self._words[3]
        self.by_op: dict[str, list[Instruction]] = defaultdict(list)  # declarations only
        self.declared: dict[int, Instruction] = {}
        declarations, self._first_function = self._decode(_HEADER_WORDS, stop=_OP_FUNCTION)
        for instruction in declarations:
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
        # A float control stands once for each width, so the list keeps what the mapping cannot.
        self.all_modes = [(enum_name("ExecutionMode", i.args[1]), i.args[2:]) for i in modes]
        self.modes = dict(self.all_modes)
        entry = by_op["OpEntryPoint"][0].args
        self.model = enum_name("ExecutionModel", entry[0])
        self.entry, self.entry_name = entry[1], string(entry[2:])
        self.builtins = {
            enum_name("BuiltIn", found["BuiltIn"][0]): target
            for target, found in self.decorations.items()
            if "BuiltIn" in found
        }

    @cached_property
    def types(self) -> dict[int, Type]:
        return read_types(self.declared, self.decorations)

    @cached_property
    def body(self) -> list[Instruction]:
        """The instructions of all functions."""
        return self._decode(self._first_function)[0]

    @cached_property
    def body_by_op(self) -> dict[str, list[Instruction]]:
        found = defaultdict(list)
        for i in self.body:
            found[i.op].append(i)
        return found

    @cached_property
    def definitions(self) -> dict[int, Instruction]:
        """The instruction that gives each id."""
        return self.declared | {i.result: i for i in self.body if i.result}

    def type_of(self, id: int) -> Type:
        return self.types[self.definitions[id].type]

    def variables(self, *storage: str) -> list[Instruction]:
        return [i for i in self.by_op["OpVariable"] if enum_name("StorageClass", i.args[0]) in storage]

    def users(self, ids: Collection[int]) -> dict[int, list[Instruction]]:
        """For those of `ids` that any function uses, the instructions that do."""
        wanted, found = set(ids), defaultdict(list)
        for i in self.body:
            if not wanted.isdisjoint(i.args):  # only a quick filter: a literal may equal an id
                for id in wanted.intersection(i.ids):
                    found[id].append(i)
        return dict(found)

    @cached_property
    def variable_users(self) -> dict[int, list[Instruction]]:
        """The global variables that are used, with the instructions that use them."""
        return self.users([variable.result for variable in self.by_op["OpVariable"]])

    def nameable_variables(self) -> list[int]:
        """The shared variables, and the private arrays and structs, in the order of `Interface.variables`."""
        return [
            i.result
            for i in self.variables("Workgroup", "Private") + self.body_by_op["OpVariable"]
            if self.types[i.type].storage == "Workgroup"
            or self.types[self.types[i.type].pointee].kind in ("array", "struct")
        ]

    def switch_cases(self, switch: Instruction) -> list[tuple[int, int]]:
        """Each case's value, unsigned, and its label."""
        bits = self.type_of(switch.args[0]).bits
        step, words = 3 if bits == 64 else 2, switch.args[2:]
        cases = (words[at : at + step] for at in range(0, len(words), step))
        return [((case[0] | case[-2] << 32) % 2**bits, case[-1]) for case in cases]

    def _decode(self, at: int, stop: int | None = None) -> tuple[list[Instruction], int]:
        """The instructions from word `at` up to the opcode `stop`, and the word at which they end."""
        words, end, new = self._words, len(self._words), tuple.__new__
        found: list[Instruction] = []
        line: tuple[int, ...] = ()
        while at < end:
            count, code = words[at] >> 16, words[at] & 0xFFFF
            if code == stop:
                break
            op, results = OPS.get(code) or (f"Op{code}", 0)
            if count <= results or at + count > end:
                raise SpirvError(f"malformed SPIR-V: {op} at word {at} has a wrong length")
            args = words[at + 1 + results : at + count]
            if code in (_OP_LINE, _OP_NO_LINE):
                line = args[:2]
            else:
                if code == _OP_LABEL:
                    line = ()
                type, result = words[at + 1] if results == 2 else 0, words[at + results] if results else 0
                found.append(new(Instruction, (op, type, result, args, line, -1 if stop else len(found))))
            at += count
        return found, at
