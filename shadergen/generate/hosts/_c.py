"""Spells a build's symbols, structs and tables in C."""

import enum
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shadergen.generate.hosts._layouts import Array, Block, Layout, Number, Struct, number
from shadergen.generate.hosts._names import Scope, member_words, recased, value_words, words
from shadergen.generate.hosts._symbols import Kernel, Symbol
from shadergen.generate.hosts._tables import Tables, TableWriter, table_texts
from shadergen.manifest import Constant, label

_SOURCES = Path(__file__).with_name("c")
# The keywords of C and C++, and the lower-case macros of common headers and compilers.
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
    complex errno far i386 imaginary interface linux near noreturn small stderr stdin stdout unix
    BUFSIZ DOMAIN EOF I INFINITY NAN NULL OVERFLOW UNDERFLOW
"""
_RESERVED = re.compile(
    "|".join(_KEYWORDS.split())
    + r"|(u?int|char|wchar|size)\d*_t|(VK|M|FLT|DBL)_[A-Z0-9_]+|(U?INT\d*|U?LONG|CHAR|SIZE|RAND|PATH)_M(IN|AX)"
)
_NUMBERS = {"bool": "VkBool32", "f32": "float", "f64": "double"}
_MOST_UNNAMED_PADDING = 64  # bytes


class _Parameter(NamedTuple):
    type: str
    name: str


class _Function(NamedTuple):
    """The two selection functions of a kernel."""

    name: str
    name_with_constants: str
    parameters: list[_Parameter]


class _Setter(NamedTuple):
    name: str
    type: str
    size: int
    constant: Constant


class _Section(NamedTuple):
    """One kernel's part of the header."""

    title: str
    declarations: list[str]
    select: _Function
    setters: list[_Setter]


def c_string(text: str) -> str:
    """Octal escapes end by themselves, unlike hex ones; `?` could start a trigraph."""
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'


def _comment(text: str) -> str:
    return "/* " + c_string(text)[1:-1].replace("*/", "*\\057").replace("/*", "/\\052") + " */"


def _number(number: Number) -> str:
    """A narrow float is held as its bits."""
    return _NUMBERS.get(number.type) or f"{'' if number.type[0] == 'i' else 'u'}int{8 * number.size}_t"


def _padding(start: int, end: int, alignment: int, members: Scope) -> Iterator[str]:
    """Bit-fields without names, since initializers pass over those."""
    if end - start > _MOST_UNNAMED_PADDING:
        yield f"uint8_t {members.claim('padding')}[{end - start}];"
        return
    words = (end - start) // 4 if alignment >= 4 and end % 4 == 0 else 0
    for type, bits, count in (("uint8_t", 8, end - start - 4 * words), ("uint32_t", 32, words)):
        if count:
            yield f"{type} {', '.join([f': {bits}'] * count)};"


class _Header:
    def __init__(self, prefix: str, taken: Sequence[str]) -> None:
        self._prefix, self._scope = prefix, Scope(taken)

    def variants(self, tables: Tables) -> list[str]:
        return [self._scope.claim(f"{self._prefix}_variant_{variant.name}".upper()) for variant in tables.variants]

    def sections(self, kernels: Sequence[Kernel]) -> list[_Section]:
        originals = [kernel.name for kernel in kernels]
        names = Scope().claim_all(list(map(words, originals)), originals)
        selects = [self._scope.claim(f"{self._prefix}_select_{name}") for name in names]
        return [
            self._section(kernel, f"{self._prefix}_{name}", f"{self._prefix.upper()}_{upper}", select)
            for kernel, name, upper, select in zip(kernels, names, recased(names, str.upper), selects, strict=True)
        ]

    def _section(self, kernel: Kernel, lower: str, upper: str, select: str) -> _Section:
        claim, lines, parameters = self._scope.claim, list[str](), []
        known: dict[Layout, str] = {}
        for symbol in kernel.push:
            lines += self._struct(symbol.value.head, f"{lower}_push{symbol.suffix}", known)
        arguments = Scope(["device", "shape_class", "constants", "constant_count", "request", "choose"])
        names = [words(axis.name or "variant") for axis in kernel.axes]
        for axis, name, in_upper in zip(kernel.axes, recased(names, str.lower), recased(names, str.upper), strict=True):
            parameters.append(_Parameter(claim(f"{lower}_{name}"), arguments.claim(self._member(name))))
            lines.append(self._enum(parameters[-1].type, f"{upper}_{in_upper}", axis.values))
        for binding, name in zip(kernel.bindings, self._recased(kernel.bindings, str.upper), strict=True):
            for what, value in zip(("SET", "BINDING"), binding.value, strict=True):
                lines.append(f"#define {claim(f'{upper}_{what}_{name}{binding.suffix.upper()}')} {value}u")
        for symbol, name in zip(kernel.blocks, self._recased(kernel.blocks, str.lower), strict=True):
            lines += self._block(symbol, f"{lower}_{name}", f"{upper}_{name.upper()}", known)
        setters = [
            _Setter(claim(f"{lower}_constant_{name}{suffix}"), _number(number(c.type)), number(c.type).size, c)
            for (_, suffix, c), name in zip(kernel.constants, self._recased(kernel.constants, str.lower), strict=True)
        ]
        return _Section(_comment(kernel.name), lines, _Function(select, claim(f"{select}_with"), parameters), setters)

    def _recased(self, symbols: Sequence[Symbol[Any]], case: Any) -> list[str]:
        return recased([words(symbol.name) for symbol in symbols], case)

    def _member(self, name: str) -> str:
        name = member_words(name)
        return name + "_" * bool(_RESERVED.fullmatch(name) or name == "VkBool32")

    def _enum(self, type: str, stem: str, values: Sequence[object]) -> str:
        originals = [label(value).upper() for value in values]
        names = Scope().claim_all(recased(list(map(value_words, values)), str.upper), originals)
        lines = [
            f"    {self._scope.claim(f'{stem}_{name}')}," + f" {_comment(label(value))}" * (name != original)
            for value, name, original in zip(values, names, originals, strict=True)
        ]
        return "\n".join([f"typedef enum {type} {{", *lines, f"}} {type};"])

    def _block(self, symbol: Symbol[Block], lower: str, upper: str, known: dict[Layout, str]) -> Iterator[str]:
        (head, tail), suffix = symbol.value, symbol.suffix
        if head.fields:
            yield from self._struct(head, f"{lower}_block{suffix}", known)
        if tail and tail.offset:
            name = self._scope.claim(f"{upper}_{words(tail.name)}_OFFSET{suffix.upper()}".upper())
            yield f"#define {name} {tail.offset}u /* where that array starts */"
        if tail and isinstance(tail.element, Struct):
            yield from self._struct(tail.element, f"{lower}_element{suffix}", known)
        elif tail:
            lines: list[str] = []
            name = self._scope.claim(f"{lower}_element{suffix}")
            declaration = self._declare(tail.element, name, f"{name}_item", known, lines)
            yield from (*lines, f"typedef {declaration};")

    def _struct(self, struct: Struct, name: str, known: dict[Layout, str]) -> list[str]:
        """Its definition, after those of the structs in it. `known` gains them all."""
        name = self._scope.claim(name)
        if struct in known:
            return [f"typedef {known[struct]} {name};"]
        known[struct] = name
        lines, body, members = list[str](), list[str](), Scope([name])
        originals = [field.name for field in struct.fields]
        names = members.claim_all(list(map(self._member, originals)), originals)
        *gaps, last_gap = struct.gaps()
        for field, member, gap in zip(struct.fields, names, gaps, strict=True):
            body += _padding(*gap, struct.alignment, members)
            declaration = self._declare(field.layout, member, f"{name}_{words(member)}", known, lines)
            body.append(f"{declaration}; {_comment(field.note)}" if field.note else f"{declaration};")
        body += _padding(*last_gap, struct.alignment, members)
        lines.append("\n".join([f"typedef struct {name} {{", *(f"    {line}" for line in body), f"}} {name};"]))
        checks = [f"offsetof({name}, {m}) == {field.offset}" for field, m in zip(struct.fields, names, strict=True)]
        for check in (*checks, f"sizeof({name}) == {struct.size}"):
            lines.append(f"SHADERGEN_ASSERT_LAYOUT({check});")
        return lines

    def _declare(self, layout: Layout, name: str, type_name: str, known: dict[Layout, str], lines: list[str]) -> str:
        """If that takes a struct, it is added to `lines` as `type_name`."""
        while isinstance(layout, Array):
            name, layout = f"{name}[{layout.length}]", layout.element
        if isinstance(layout, Number):
            return f"{_number(layout)} {name}"
        if layout not in known:
            lines += self._struct(layout, type_name, known)
        return f"{known[layout]} {name}"


class _Writer(TableWriter):
    def number(self, value: int) -> str:
        return f"{value:d}{'u' * (value >= 2**31)}"

    def string(self, value: str) -> str:
        return c_string(value)

    def member(self, value: enum.Enum) -> str:
        return f"{type(value).__name__.upper()}_{value.name}"

    def struct(self, type: str, fields: dict[str, str]) -> str:
        return self.inline_array(", ".join(fields.values()))

    def inline_array(self, items: str) -> str:
        return f"{{{items}}}"

    def slice(self, array: str | None, length: int) -> str:
        return f"{array or 'NULL'}, {length}"

    def array(self, name: str, element: str, length: int, body: str) -> str:
        type = {"Index": "uint32_t", "Value": "int32_t"}.get(element, f"struct {element}")
        return f"static const {type} {name}[] = {{{body}}};"


def c_variables(tables: Tables, prefix: str) -> dict[str, Any]:
    """What the templates of shaders_vulkan.h and shaders_vulkan.c take."""

    def source(name: str) -> str:
        text = (_SOURCES / name).read_text(encoding="utf-8")
        return re.sub(r"\b(prefix|PREFIX)_", lambda found: f"{prefix if found[1].islower() else prefix.upper()}_", text)

    table = "variants variant_count find variant constant axis binding push_member shaders_h shaders_vulkan_h types"
    table += " assert_layout layout_holds has_vulkan"
    own = [f"{start}_{name}" for start in (prefix, "shadergen") for name in table.split()]
    header = _Header(prefix, [*own, *map(str.upper, own), *re.findall(r"\w+", source("functions.h"))])
    return table_texts(tables, _Writer(tables)) | {
        "source": source,
        "variant_symbols": header.variants(tables),
        "sections": header.sections(tables.kernels),
    }
