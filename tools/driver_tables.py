"""What the emulated device takes from Vulkan's registry. `generate_tables.py` writes it to driver/registry.json.

Most of it tells the stub how to forward a command: which pointers to follow, and how much lies behind each.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

_CODES = {
    "char": "s", "uint8_t": "B", "uint16_t": "H", "int32_t": "i", "int": "i", "uint32_t": "I", "VkBool32": "I",
    "VkSampleMask": "I", "float": "f", "double": "d", "int64_t": "q", "uint64_t": "Q", "size_t": "Q",
    "VkDeviceSize": "Q", "VkDeviceAddress": "Q", "void": "B",
}  # fmt: skip
_SIZES = {"s": 1, "B": 1, "H": 2, "i": 4, "I": 4, "f": 4, "d": 8, "q": 8, "Q": 8, "P": 8}
_WORD = 8
# The registry says only that these may hold anything. They are followed if the member has one of these values.
_CONDITIONS = {
    ("VkWriteDescriptorSet", "pImageInfo"): ("descriptorType", (0, 1, 2, 3, 10)),
    ("VkWriteDescriptorSet", "pTexelBufferView"): ("descriptorType", (4, 5)),
    ("VkWriteDescriptorSet", "pBufferInfo"): ("descriptorType", (6, 7, 8, 9)),
    ("VkDescriptorSetLayoutBinding", "pImmutableSamplers"): ("descriptorType", (0, 1)),
    ("VkFramebufferCreateInfo", "pAttachments"): ("flags", (0,)),
}
_ALWAYS_VALID = {
    ("VkPipelineShaderStageCreateInfo", "pName"),
    ("VkShaderModuleCreateInfo", "pCode"),
    ("VkRenderPassBeginInfo", "pClearValues"),
    ("vkFreeCommandBuffers", "pCommandBuffers"),
    ("vkFreeDescriptorSets", "pDescriptorSets"),
    ("vkCmdClearColorImage", "pColor"),
}
_GRAPHICS_QUEUE = ["VK_QUEUE_GRAPHICS_BIT"]


class Field(NamedTuple):
    member: Any
    offset: int
    length: int


class Layout(NamedTuple):
    size: int
    alignment: int
    fields: dict[str, Field]


class Tables:
    """Layouts are those of any 64-bit Linux."""

    def __init__(self, registry: Any) -> None:
        self.registry = registry
        self.structs = registry.structs | {a: s for s in registry.structs.values() for a in s.aliases}
        self.numbers = {field.name: field.value for field in registry.enums["VkStructureType"].fields}
        self.codes = dict(_CODES)
        for type in (*registry.enums.values(), *registry.bitmasks.values(), *registry.flags.values()):
            self.codes |= dict.fromkeys((type.name, *type.aliases), "Q" if type.bitWidth == 64 else "I")
        self.codes |= {name: "Q" for handle in registry.handles.values() for name in (handle.name, *handle.aliases)}
        self.layout = cache(self._layout)

    def _layout(self, type: str) -> Layout | None:
        """None for what belongs to a window system or a video codec."""
        if type in self.codes:
            return Layout(_SIZES[self.codes[type]], _SIZES[self.codes[type]], {})
        if type not in self.structs:
            return None
        end, alignment, fields = 0, 1, {}
        for member in (struct := self.structs[type]).members:
            own = Layout(_WORD, _WORD, {}) if member.pointer else self.layout(member.type)
            if not own or member.bitFieldWidth:
                return None
            count = 1
            for length in member.fixedSizeArray:
                count *= int(length) if length.isdecimal() else self.registry.constants[length].value
            offset = 0 if struct.union else end + -end % own.alignment
            fields[member.name] = Field(member, offset, count)
            end, alignment = max(end, offset + own.size * count), max(alignment, own.alignment)
        return Layout(end + -end % alignment, alignment, fields)

    def pointers(self, owner: str, fields: dict[str, Field], base: int = 0) -> Iterator[list[Any]]:
        """Each as `Pointer` in driver/_registry.py has it."""
        for member, offset, _ in fields.values():
            layout = self.layout(member.type)
            if member.name == "pNext":
                yield [base + offset, "chain", 0, not member.const]
            elif not layout or member.name == "pAllocator":
                continue
            elif not member.pointer:
                if layout.fields and not member.fixedSizeArray and not self.structs[member.type].union:
                    yield from self.pointers(member.type, layout.fields, base + offset)
            elif pointer := self._pointer(owner, member, layout, fields, base):
                yield [base + offset, *pointer]

    def _pointer(self, owner: str, member: Any, layout: Layout, fields: dict[str, Field], base: int) -> list[Any]:
        """Empty if it is not followed."""
        is_output, stars, size = not member.const, member.fullType.count("*"), layout.size
        element = self.structs[member.type].name if layout.fields else ""
        if member.name == "pData" and "descriptorUpdateTemplate" in fields:  # its handle's high half is the size
            return ["", 1, False, [base + fields["descriptorUpdateTemplate"].offset + 4, 4]]
        condition = _CONDITIONS.get((owner, member.name))
        if member.noAutoValidity and not condition and (owner, member.name) not in _ALWAYS_VALID:
            return []
        if stars == 1 and member.type == "char":
            return ["text", 0, False] if member.nullTerminated else []
        if stars == 2 and member.type in ("char", "void"):
            element, size = "name" if member.type == "char" else "", _WORD
        elif stars != 1 or (member.type == "void" and not member.length):
            return []
        if not member.length:
            return [element, size, is_output]
        name, _, inner = member.length.partition("->")
        if name == "codeSize / 4":
            name, size = "codeSize", 1
        if name not in fields:
            return []
        counter = fields[name].member
        held = self.layout(counter.type)
        assert held
        length = [base + fields[name].offset, 4 if inner else held.size]
        length += [held.fields[inner].offset if inner else 0] if counter.pointer else []
        if condition:
            return [element, size, is_output, length, [base + fields[condition[0]].offset, condition[1]]]
        return [element, size, is_output, length]

    def commands(self) -> dict[str, list[Any]]:
        """Each as `Command` in driver/_registry.py has it."""
        table = {}
        for command in self.registry.commands.values():
            if command.protect:
                continue
            fields = {p.name: Field(p, n * _WORD, 1) for n, p in enumerate(command.params) if not p.fixedSizeArray}
            use = ""
            if command.queues == _GRAPHICS_QUEUE and command.name.startswith("vkCmd"):
                use = "graphics" if "action" in command.tasks else "graphics state"
            providers = [*command.extensions, *([command.version.name] if command.version else [])]
            pointers = list(self.pointers(command.name, fields))
            table[command.name] = [self._first_name(command), providers, command.device, use, pointers]
        return table

    def _first_name(self, command: Any) -> str:
        """That of which the others are aliases."""
        return str(command.alias if command.alias in self.registry.commands else command.name)

    def forwarded_structs(self, commands: dict[str, list[Any]]) -> dict[str, list[Any]]:
        """All that commands lead to. Each has its size, its sType or -1, and its pointers besides pNext."""
        table: dict[str, list[Any]] = {}
        waiting = [pointer[1] for command in commands.values() for pointer in command[-1]]
        while waiting:
            struct = self.structs.get(waiting.pop())
            if not struct or struct.name in table or not (layout := self.layout(struct.name)):
                continue
            pointers = [] if struct.union else list(self.pointers(struct.name, layout.fields))
            table[struct.name] = [layout.size, self.numbers.get(struct.sType, -1), pointers[bool(struct.sType) :]]
            waiting += [*struct.extendedBy, *(pointer[1] for pointer in pointers)]
            waiting += [n for m in struct.members if m.type in self.structs for n in self.structs[m.type].extendedBy]
        return dict(sorted(table.items()))

    def scalars(self, type: str, base: int = 0, prefix: str = "") -> Iterator[str]:
        """A struct's numbers and texts as NAME:OFFSET:FORMAT, with `struct`'s formats."""
        layout = self.layout(type)
        for member, offset, count in layout.fields.values() if layout else ():
            if member.type in self.structs and not member.pointer:
                is_extent = member.type.startswith("VkExtent")
                yield from self.scalars(member.type, base + offset, f"{member.name}." * is_extent)
            elif member.name != "sType" and not member.pointer:
                yield f"{prefix}{member.name}:{base + offset}:{count if count > 1 else ''}{self.codes[member.type]}"

    def describing(self, head: str) -> dict[int, list[Any]]:
        """By sType, the structs of features or of properties: what provides each, and its members."""
        table = {}
        for struct in map(self.structs.__getitem__, (head, *self.structs[head].extendedBy)):
            providers = [*struct.extensions, *([struct.version.name] if struct.version else [])]
            members = [s.partition(":")[0] if "Features" in head else s for s in self.scalars(struct.name)]
            table[self.numbers[struct.sType]] = [providers, " ".join(members)]
        return table


def _required(provider: Any) -> str:
    """The features that it requires of every device."""
    return " ".join(dict.fromkeys(r.field.split(",")[0] for r in provider.featureRequirement if not r.depends))


def _dependencies(extension: Any) -> list[list[str]]:
    """Alternatives, each a list of extensions and versions. The registry joins with + and , from left to right."""

    def parse(tokens: Iterator[str]) -> list[list[str]]:
        ways: list[list[str]] = [[]]
        operator = "+"
        for token in tokens:
            if token == ")":
                break
            if token in "+,":
                operator = token
                continue
            own = parse(tokens) if token == "(" else [[token]]
            ways = ways + own if operator == "," else [a + b for a in ways for b in own]
        return ways

    return parse(iter(re.findall(r"\w+|[+,()]", extension.depends or "")))


def driver_tables(registry: Any) -> dict[str, Any]:
    tables = Tables(registry)
    commands, formats = tables.commands(), {field.name: field.value for field in registry.enums["VkFormat"].fields}
    return {
        "commands": commands,
        "structs": tables.forwarded_structs(commands),
        "features": tables.describing("VkPhysicalDeviceFeatures2"),
        "properties": tables.describing("VkPhysicalDeviceProperties2"),
        "extensions": {
            name: [e.specVersionValue, e.device, _dependencies(e), _required(e)]
            for name, e in registry.extensions.items()
            if not e.platform
        },
        "versions": {name: _required(version) for name, version in registry.versions.items()},
        "formats": {
            formats[name]: [name.removeprefix("VK_FORMAT_"), f.blockSize, *map(int, f.blockExtent[:2] or (1, 1))]
            for name, f in registry.formats.items()
            if not f.chroma and formats.get(name, 1000) < 1000
        },
    }
