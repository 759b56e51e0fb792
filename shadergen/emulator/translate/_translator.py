"""The state of one translation: a module with its constants, at one subgroup size.

To add a SPIR-V instruction, register a function with `translates`, in the file of `instructions/` where it belongs.
It takes the translator and the instruction, adds to the graph, and gives the registers of the result.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from shadergen.emulator._errors import Unsupported, unsupported
from shadergen.emulator._interface import CAUSES, MOST_LANES, WORKGROUP
from shadergen.emulator._options import Deviation
from shadergen.emulator.translate._graph import Graph, Words
from shadergen.emulator.translate._layouts import Layout, Layouts
from shadergen.emulator.translate._numbers import Float, Int, Number, Term
from shadergen.emulator.translate._pointers import Local, Pointer, Value
from shadergen.emulator.translate._program import Condition, Noting, Program, Region, Triple
from shadergen.emulator.translate._source import Function, Source
from shadergen.emulator.translate._synchronization import SCOPES, Synchronization
from shadergen.manifest import Scalar
from shadergen.spirv import Instruction, Type, enum_name, op_name

Handler = Callable[["Translator", Instruction], Value | None]
H = TypeVar("H", bound=Handler)
T = TypeVar("T")
N = TypeVar("N", bound=Number)
HANDLERS: dict[str, Handler] = {}
ADDRESS_OF = "AddressOf"  # not SPIR-V's: gives the registers of a pointer that translation has followed so far


def translates(*ops: str) -> Callable[[H], H]:
    def register(function: H) -> H:
        HANDLERS.update(dict.fromkeys(ops, function))
        return function

    return register


class Settings(NamedTuple):
    """All that a translation depends on, besides the module."""

    constants: tuple[tuple[int, Scalar, str], ...]  # an id, a value, and its text, which tells -0.0 from 0.0
    width: int
    entry: str = ""
    deviations: frozenset[Deviation] = frozenset()
    traces_deviations: bool = False
    follows_open_results: bool = False
    noting: Noting = ""


class _Values(dict[int, Value]):
    """A declaration is translated when it is first used."""

    def __init__(self, declare: Callable[[int], Value]) -> None:
        self._declare = declare

    def __missing__(self, id: int) -> Value:
        return self.setdefault(id, self._declare(id))


class Translator:
    def __init__(self, source: Source, settings: Settings) -> None:
        self.source, self.settings, self.width = source, settings, settings.width
        self.module, self.types, self.graph = source.module, source.module.types, Graph()
        self.given: Mapping[int, Scalar] = {id: value for id, value, _ in settings.constants}
        self.layouts = Layouts(self.module, self.length)
        self.values = _Values(self._declare)
        self.locals: dict[Local, Words] = {}  # the values that those kept by translation have at this point
        self.calls: list[Function] = []  # those that are being inlined
        self.runs: dict[int, Local] = {}  # by id, the variables that are runs of registers
        self.run_registers = 0
        self.tables: dict[int, Pointer] = {}  # by id, the variables that only hold a constant
        self.matrix_tables: dict[object, int] = {}
        self.maybe_unwritten: set[int] = set()  # registers that no read has given an origin yet
        self.regions_behind: dict[int, Region] = {}  # by a register that holds a region's number
        self.sums: dict[Words, tuple[Term, Term]] = {}  # the terms of those that a compiler may regroup
        self.synchronization = Synchronization()
        self.entry = source.entry_point(settings.entry).args[1]
        self.modes = [
            (enum_name("ExecutionMode", i.args[1]), i.args[2:])
            for i in self.module.by_op["OpExecutionMode"] + self.module.by_op["OpExecutionModeId"]
            if i.args[0] == self.entry
        ]
        self.rounds_toward_zero = self.asks_for("RoundingModeRTZ", 32)
        self.is_declaring = False
        self._types_of: dict[int, Type] = {}
        self._tables: dict[tuple[int, ...], int] = {}
        self.program = Program(self.module, (1, 1, 1), self.width, [Region("none")], noting=settings.noting)
        self.program.local_size = self._local_size()

    def _local_size(self) -> Triple:
        modes = dict(self.modes)
        if "WorkgroupSize" in self.module.builtins:  # it overrides the execution mode
            x, y, z = map(self.known, self.words(self.module.builtins["WorkgroupSize"]))
        else:
            x, y, z = map(self.constant, modes["LocalSizeId"]) if "LocalSizeId" in modes else modes["LocalSize"]
        if not 0 < x * y * z <= MOST_LANES:
            raise Unsupported(f"no GPU has workgroups of {x}x{y}x{z}")
        return x, y, z

    def _declare(self, id: int) -> Value:
        i = self.module.declared[id]
        if i.op == "OpSpecConstantOp":
            i = i._replace(op=op_name(i.args[0]), args=i.args[1:])
        was_declaring, self.is_declaring = self.is_declaring, True
        if i.op not in HANDLERS or (value := HANDLERS[i.op](self, i)) is None:
            raise unsupported(i.op)
        self.is_declaring = was_declaring
        return value

    def type(self, id: int) -> Type:
        if (type := self._types_of.get(id)) is None:
            type = self._types_of[id] = self.types[self.source.definition(id).type]
        return type

    def layout(self, type: Type) -> Layout:
        """Where each part of a value lies among its registers."""
        return self.layouts.of(type, "registers")

    def words(self, id: int) -> Words:
        value = self.values[id]
        if type(value) is Pointer:
            return HANDLERS[ADDRESS_OF](self, Instruction(ADDRESS_OF, 0, 0, (id,)))  # type: ignore[return-value]
        return value  # type: ignore[return-value]

    def known(self, register: int) -> int:
        if register not in self.graph.constants:
            raise unsupported("a size or a scope that is computed from floats, or that is undefined")
        return self.graph.constants[register]

    def constant(self, id: int) -> int:
        return self.known(self.words(id)[0])

    def length(self, type: Type) -> int:
        """How many elements a vector, matrix or array has. Of a cooperative matrix, how many a lane holds."""
        if type.kind == "cooperative_matrix":
            return -(-self.constant(type.shape[1]) * self.constant(type.shape[2]) // self.sharers(type))
        return type.count or self.constant(type.length)

    def sharers(self, matrix: Type) -> int:
        """How many lanes share a cooperative matrix."""
        is_of_subgroup = SCOPES.get(self.constant(matrix.shape[0])) != WORKGROUP
        return self.width if is_of_subgroup else -(-self.program.invocations // self.width) * self.width

    def number(self, type: Type, words: Words = ()) -> Number:
        """One scalar of the type."""
        if type.scalar[0] in "iu" or type.scalar == "bool":
            return Int(self.graph, type.bits, words)
        return Float(self.graph, type.bits, words, type.scalar)

    def split(self, type: Type, words: Words) -> list[Number]:
        like, size = self.number(type).like, 2 if type.bits == 64 else 1
        return [like(words[at : at + size]) for at in range(0, len(words), size)]

    def numbers(self, id: int) -> list[Number]:
        return self.split(self.type(id), self.words(id))

    def ints(self, id: int) -> list[Int]:
        return [number.as_int() for number in self.numbers(id)]

    def floats(self, id: int) -> list[Float]:
        return [Float(self.graph, x.bits, x.words, self.type(id).scalar) for x in self.numbers(id)]

    def integer(self, value: int, bits: int = 32) -> Int:
        return Int.constant(self.graph, value, bits)

    def in_register(self, register: int) -> Int:
        return Int(self.graph, 32, (register,))

    @cached_property
    def unwritten(self) -> int:
        self.maybe_unwritten.add(register := self.graph.compute_all("unwritten", 1, ())[0])
        return register

    def undefined_if(self, value: N, condition: Int, cause: str) -> N:
        """`cause` completes "it comes from ..."."""
        if self.graph.constants.get(condition.word) == 0:
            return value
        literals = (CAUSES + _number_of(cause, self.program.causes), self.graph.site)  # each site is its own origin
        return value.like(
            tuple([self.graph.compute_all("undefine", 1, (word, condition.word), literals)[0] for word in value.words])
        )

    def report_if(self, holds: Int, condition: Condition) -> None:
        if self.graph.constants.get(holds.word) != 0:
            self.graph.check("report", 0, holds.words, (_number_of(condition, self.program.conditions),))

    def asks_for(self, mode: str, bits: int) -> bool:
        """Whether the module declares this float control for a width."""
        return (mode, (bits,)) in self.modes

    def may_deviate(self, deviation: Deviation) -> bool:
        """Notes that it could matter here, and says whether it is asked for."""
        self.program.sensitive.setdefault(deviation, self.graph.site)
        return deviation in self.settings.deviations

    def deviating(self, deviation: Deviation, plain: Float, other: Callable[[], Float]) -> Float:
        if not self.may_deviate(deviation):
            return plain
        result = other()
        if self.settings.traces_deviations:
            self.report_if(plain.differs(result), Condition(deviation))
        return result

    def left_open(self, result: Float, where: Callable[[], Int], deviation: Deviation) -> Float:
        """For a result that GLSL does not define, though nearly all GPUs agree on it."""
        return self.undefined_if(result, where(), deviation.name) if self.settings.follows_open_results else result

    def table(self, values: Sequence[int]) -> int:
        """Where the values start among the program's tables."""
        if (key := tuple(values)) not in self._tables:
            self._tables[key] = len(self.program.tables)
            self.program.tables.extend(key)
        return self._tables[key]

    def for_each_lane(self, value: Callable[[int], int]) -> Int:
        """A function of gl_LocalInvocationIndex."""
        values = list(map(value, range(self.program.lanes)))
        if len(set(values[: self.program.invocations])) == 1:
            return self.integer(values[0])
        register = self.graph.compute_all("lane_table", 1, (), (self.table(values),))[0]
        self.graph.largest[register] = max(values)
        return self.in_register(register)

    @cached_property
    def lane(self) -> Int:
        """gl_SubgroupInvocationID."""
        return self.for_each_lane(lambda n: n % self.width)


def _number_of(item: T, items: list[T]) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


def joined(numbers: Iterable[Number]) -> Words:
    return tuple([word for number in numbers for word in number.words])
