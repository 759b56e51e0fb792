"""Spells a build's symbols, structs and tables in Rust."""

import enum
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shadergen.generate.hosts._layouts import Array, Block, Layout, Number, Struct, number
from shadergen.generate.hosts._names import Scope, camel_case, member_words, recased, value_words, words
from shadergen.generate.hosts._symbols import Kernel, Symbol
from shadergen.generate.hosts._tables import Tables, TableWriter, table_texts
from shadergen.manifest import Constant, label

_SOURCES = Path(__file__).with_name("rust")
_KEYWORDS = """
    abstract as async await become box break const continue do dyn else enum extern false final fn for gen if impl in
    let loop macro match mod move mut override priv pub ref return static struct trait true try type typeof unsafe
    unsized use virtual where while yield
"""
_ESCAPED = frozenset(_KEYWORDS.split())
_NEVER_NAMES = ("crate", "self", "Self", "super")  # not even with `r#`
# What the code of a kernel's module names, so that no type of the user's may.
_PRELUDE = ("Option", "Some", "None", "Ok", "Err", "Default", "Clone", "Copy", "Debug", "binding", "set", "constant")
_PRIMITIVES = ("core", "bool", "str", "usize", *(f"{kind}{bits}" for kind in "iuf" for bits in (8, 16, 32, 64)))


class _Setter(NamedTuple):
    name: str
    type: str
    size: int
    bits: str  # the expression that gives them from `value`
    constant: Constant


class _Module(NamedTuple):
    name: str
    title: str
    items: list[str]
    parameters: dict[str, str]  # of `select`, with their types
    bindings: dict[str, tuple[int, int]]
    setters: list[_Setter]


def rust_string(text: str) -> str:
    return '"' + "".join(c if " " <= c <= "~" and c not in '"\\' else f"\\u{{{ord(c):x}}}" for c in text) + '"'


def _identifier(name: str) -> str:
    if name in _NEVER_NAMES:
        return f"{name}_"
    return f"r#{name}" if name in _ESCAPED else re.sub(r"^(?=\d)", "_", name)


def _identifiers(originals: Sequence[str], case: Callable[[str], str], scope: Scope | None = None) -> list[str]:
    wanted = list(map(_identifier, recased(list(map(words, originals)), case)))
    return (scope or Scope()).claim_all(wanted, list(map(case, originals)))


def _type_case(name: str) -> str:
    return camel_case(name.lower() if name.isupper() else name)


def _number(number: Number) -> str:
    """A bool takes four bytes, and a narrow float is held as its bits."""
    return number.type if number.type[0] == "i" or number.type in ("f32", "f64") else f"u{8 * number.size}"


def _setter(name: str, constant: Constant) -> _Setter:
    scalar = number(constant.type)
    type, unsigned = "bool" if constant.type == "bool" else _number(scalar), f"u{8 * scalar.size}"
    bits = "value.to_bits()" if type[0] == "f" else f"value as {unsigned}" if type[0] == "i" else "value"
    return _Setter(name, type, scalar.size, bits if scalar.size == 8 else f"u64::from({bits})", constant)


class _Items:
    """The types and constants of one kernel's module."""

    def __init__(self) -> None:
        self.scope, self.items = Scope([*_PRELUDE, *_PRIMITIVES]), list[str]()
        self._known: dict[Layout, str] = {}

    def enum(self, type: str, values: Sequence[object]) -> None:
        names = _identifiers(list(map(value_words, values)), _type_case)
        lines = [f"    {name}, // {rust_string(label(value))}" for name, value in zip(names, values, strict=True)]
        derive = "#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]"
        self.items.append("\n".join([derive, f"pub enum {type} {{", *lines, "}"]))

    def block(self, symbol: Symbol[Block], stem: str) -> None:
        (head, tail), suffix = symbol.value, camel_case(symbol.suffix)
        if head.fields:
            self.named(head, f"{stem}Block{suffix}")
        if tail and tail.offset:
            name = _identifier(f"{words(symbol.name)}_{words(tail.name)}_offset{symbol.suffix}".upper())
            self.items.append(f"/// Where that array starts.\npub const {self.scope.claim(name)}: u64 = {tail.offset};")
        if tail:
            self.named(tail.element, f"{stem}Element{suffix}")

    def named(self, layout: Layout, name: str) -> None:
        if isinstance(layout, Struct) and layout not in self._known:
            self._struct(layout, name)
        else:
            self.items.append(f"pub type {self.scope.claim(name)} = {self._type(layout, f'{name}Item')};")

    def _type(self, layout: Layout, name: str) -> str:
        if isinstance(layout, Array):
            return f"[{self._type(layout.element, name)}; {layout.length}]"
        return _number(layout) if isinstance(layout, Number) else self._known.get(layout) or self._struct(layout, name)

    def _struct(self, struct: Struct, name: str) -> str:
        name = self._known[struct] = self.scope.claim(name)
        head = ["#[repr(C)]", "#[derive(Clone, Copy, Debug, PartialEq)]", f"pub struct {name} {{"]
        fields = [f"    {line}" for line in self._fields(struct, name)]
        self.items.append("\n".join([*head, *fields, "}", f"shader_layout!({name}, {struct.size});"]))
        return name

    def _fields(self, struct: Struct, name: str) -> Iterator[str]:
        members, originals = Scope(), [field.name for field in struct.fields]
        names = members.claim_all([_identifier(member_words(original)) for original in originals], originals)
        for n, (start, end) in enumerate(struct.gaps()):
            if end > start:
                yield f"pub {members.claim('_padding')}: [u8; {end - start}],"
            for field, member in zip(struct.fields[n : n + 1], names[n:], strict=False):
                type = self._type(field.layout, name + _type_case(words(field.name)))
                yield f"pub {member}: {type}," + f" // {field.note}" * bool(field.note)


def _module(kernel: Kernel, name: str) -> _Module:
    items = _Items()
    for symbol in kernel.push:
        items.named(symbol.value.head, "Push" + camel_case(symbol.suffix))
    axes = [axis.name or "variant" for axis in kernel.axes]
    types = _identifiers(axes, _type_case, items.scope)
    for axis, type in zip(kernel.axes, types, strict=True):
        items.enum(type, axis.values)
    stems = recased([words(symbol.name) for symbol in kernel.blocks], _type_case)
    for symbol, stem in zip(kernel.blocks, stems, strict=True):
        items.block(symbol, re.sub(r"^(?=\d)", "_", stem))
    parameters = _identifiers(axes, str.lower, Scope(["device", "shape_class", "constants", "select_with", *_PRELUDE]))
    bindings = _identifiers([symbol.name + symbol.suffix for symbol in kernel.bindings], str.upper)
    setters = _identifiers([symbol.name + symbol.suffix for symbol in kernel.constants], str.lower)
    return _Module(
        name,
        rust_string(kernel.name),
        items.items,
        dict(zip(parameters, types, strict=True)),
        {name: symbol.value for name, symbol in zip(bindings, kernel.bindings, strict=True)},
        [_setter(name, symbol.value) for name, symbol in zip(setters, kernel.constants, strict=True)],
    )


class _Writer(TableWriter):
    def number(self, value: int) -> str:
        return label(value)

    def string(self, value: str) -> str:
        return rust_string(value)

    def member(self, value: enum.Enum) -> str:
        return f"{type(value).__name__}::{camel_case(value.name.lower())}"

    def struct(self, type: str, fields: dict[str, str]) -> str:
        return f"{type} {{ {', '.join(f'{name}: {value}' for name, value in fields.items())} }}"

    def inline_array(self, items: str) -> str:
        return f"[{items}]"

    def slice(self, array: str | None, length: int) -> str:
        return f"&{array or '[]'}"

    def array(self, name: str, element: str, length: int, body: str) -> str:
        type = {"Index": "usize", "Value": "i32"}.get(element, element)
        return f"static {name}: [{type}; {length}] = [{body}];"


def rust_variables(tables: Tables) -> dict[str, Any]:
    """What the template of shaders.rs takes, beside the table of variants."""
    names = _identifiers([kernel.name for kernel in tables.kernels], str.lower)
    return table_texts(tables, _Writer(tables)) | {
        "source": lambda name: (_SOURCES / name).read_text(encoding="utf-8"),
        "variant_symbols": ["__" if variant.name == "_" else variant.name.upper() for variant in tables.variants],
        "kernel_modules": list(map(_module, tables.kernels, names)),
        "limits": [re.sub("[A-Z]", r"_\g<0>", name).lower() for name in tables.limits],
    }
