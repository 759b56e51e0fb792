"""A module's declarations, and what its functions use. That is all that reflection needs, and little is decoded."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from shadergen.spirv._binary import HEADER_WORDS, Instruction, OnDemand, Section, SpirvError, string
from shadergen.spirv._grammar import OPCODES, enum_name
from shadergen.spirv._types import Type, read_type

Decorations = dict[str, tuple[int, ...]]


class Outline:
    """Construction checks little, so a malformed module may raise on a later look-up. `reflect` catches that."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.by_op = Section(data, HEADER_WORDS, stop=OPCODES["OpFunction"])  # declarations only
        words = self.by_op.words
        self.version = (words[1] >> 16 & 0xFF, words[1] >> 8 & 0xFF)
        self.generator: int = words[2] >> 16
        self.id_bound: int = words[3]
        try:
            self._index()
        except (IndexError, ValueError):
            raise SpirvError("malformed SPIR-V: a declaration is cut short") from None

    def _index(self) -> None:
        by_op, words = self.by_op, self.by_op.words
        self.declared: Mapping[int, Instruction] = OnDemand(by_op.results(), by_op.decode)
        self.capabilities = [enum_name("Capability", i.args[0]) for i in by_op["OpCapability"]]
        self.extensions = [string(i.args) for i in by_op["OpExtension"]]
        self.decorations: dict[int, Decorations] = defaultdict(dict)
        for at in by_op.starts_of("OpDecorate"):
            self.decorations[words[at + 1]][enum_name("Decoration", words[at + 2])] = by_op.operands(at, 2)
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
    def member_decorations(self) -> dict[tuple[int, ...], Decorations]:
        by_op, words = self.by_op, self.by_op.words
        found: dict[tuple[int, ...], Decorations] = defaultdict(dict)
        for at in by_op.starts_of("OpMemberDecorate"):
            found[words[at + 1], words[at + 2]][enum_name("Decoration", words[at + 3])] = by_op.operands(at, 3)
        return found

    @cached_property
    def names(self) -> Mapping[int, str]:
        """Each id's first name. `const uint alias = CONSTANT;` gives an id a second one."""
        by_op, words = self.by_op, self.by_op.words
        starts = {words[at + 1]: at for at in reversed(by_op.starts_of("OpName"))}
        return OnDemand(starts, lambda at: by_op.text(at, 1))

    @cached_property
    def member_names(self) -> Mapping[tuple[int, int], str]:
        by_op, words = self.by_op, self.by_op.words
        starts = {(words[at + 1], words[at + 2]): at for at in by_op.starts_of("OpMemberName")}
        return OnDemand(starts, lambda at: by_op.text(at, 2))

    def text_of(self, id: int) -> str:
        """Of an OpString."""
        return string(self.declared[id].args)

    @property
    def source_extensions(self) -> list[str]:
        return [self.by_op.text(at, 0) for at in self.by_op.starts_of("OpSourceExtension")]

    @cached_property
    def types(self) -> Mapping[int, Type]:
        return OnDemand(self.by_op.results("OpType"), self._read_type)

    def _read_type(self, at: int) -> Type:
        i = self.by_op.decode(at)
        return read_type(i.op, i.result, i.args, self.decorations[i.result].get("ArrayStride", (0,))[0], self.types)

    def types_made_by(self, *ops: str) -> list[Type]:
        return [self.types[i.result] for op in ops for i in self.by_op[op]]

    @cached_property
    def functions(self) -> Section:
        return Section(self.data, self.by_op.end)

    def type_of(self, id: int) -> Type:
        """Searches the functions each time. For many ids, `Module.type_of` is quicker."""
        if id in self.declared:
            return self.types[self.declared[id].type]
        return self.types[next((i.type for i in self.functions.holding(id) if i.result == id), 0)]

    def variables(self, *storage: str) -> list[Instruction]:
        return [i for i in self.by_op["OpVariable"] if enum_name("StorageClass", i.args[0]) in storage]

    def uses(self, id: int) -> Iterator[Instruction]:
        """The instructions of functions that use this id."""
        return (i for i in self.functions.holding(id) if id in i.ids)

    def is_used(self, id: int) -> bool:
        return any(self.uses(id))

    def nameable_variables(self) -> list[int]:
        """The shared variables, and the private arrays and structs, and the buffers, as in `Interface.variables`."""
        own, words = self.functions.starts_of("OpVariable"), self.functions.words
        variables = [(i.type, i.result) for i in self.variables("Workgroup", "Private")]
        variables += [(words[at + 1], words[at + 2]) for at in own]  # an unoptimised module has thousands
        pointers = (self.types[id] for id in {type for type, _ in variables})
        kept = {p.id for p in pointers if p.storage == "Workgroup" or self.types[p.pointee].kind in ("array", "struct")}
        return [id for type, id in variables if type in kept] + [
            i.result for i in self.variables("StorageBuffer", "Uniform")
        ]

    def variable_name(self, id: int) -> str:
        """A block with one member goes by that member's name. Empty if it has none."""
        declared = self.declared.get(id)
        if declared and declared.op == "OpVariable" and "Binding" in self.decorations[id]:
            block = self.types[self.types[declared.type].pointee]
            if block.kind == "struct" and len(block.parts) == 1 and self.member_names.get((block.id, 0)):
                return self.member_names[block.id, 0]
        return self.names.get(id, "")
