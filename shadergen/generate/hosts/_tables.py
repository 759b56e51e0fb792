"""All that the emitted code looks up. Each NamedTuple here has a struct of the same fields in C and in Rust."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from shadergen.generate.hosts._choices import choices, tuned_devices
from shadergen.generate.hosts._layouts import block, number
from shadergen.generate.hosts._needs import LIMITS, Need, Source, Way, extension, feature, limits, required, wished
from shadergen.generate.hosts._sizes import Sizes, fixed_sizes, open_sizes
from shadergen.generate.hosts._symbols import describe_kernel, is_fixed
from shadergen.manifest import Manifest, Variant, pack_scalar
from shadergen.spirv import reflect_alone
from shadergen.targets import DESCRIPTOR_TYPES, Winner, layout_limits, uses_subgroups

_UNKNOWN_DESCRIPTOR = -1
# What describing a device and making a pipeline depend on, whatever the variants.
_COMMON_NEEDS = {
    "DRIVER_PROPERTIES": extension("VK_KHR_driver_properties"),
    "SIZE_PROPERTIES": extension("VK_EXT_subgroup_size_control"),
    "SIZE_CONTROL": feature("subgroupSizeControl"),
    "FULL_SUBGROUPS": feature("computeFullSubgroups"),
    "PIPELINE_ROBUSTNESS": feature("pipelineRobustness"),
    "COOPERATIVE_MATRICES": feature("cooperativeMatrix"),
}


class Declared(NamedTuple):
    """A specialization constant of a module."""

    name: str
    id: int
    size: int
    bits: int
    is_set: bool  # by the kernel file; otherwise the shader's default holds
    is_fixed: bool


class Slot(NamedTuple):
    set: int
    binding: int
    descriptor_type: int
    descriptor_count: int
    is_used: bool


class Row(NamedTuple):
    """What the table of variants lacks."""

    needs: tuple[Need, ...]
    wishes: tuple[Need, ...]
    unused_needs: tuple[Need, ...]  # of a layout that also has what the module declares and never uses
    sizes: Sizes
    constants: tuple[Declared, ...]
    slots: tuple[Slot, ...]
    push_bytes: int  # of the struct that the host has, which may end in padding
    widths: int  # the subgroup sizes that it is meant for, or-ed together; 0 for any
    uses_push: bool
    uses_subgroups: bool
    is_robust: bool
    is_compute: bool


class Tables:
    """`variants` are in the order of the emitted table, and `read` gives a module by its path."""

    def __init__(
        self, manifest: Manifest, variants: Sequence[Variant], read: Callable[[str], bytes], winners: Sequence[Winner]
    ) -> None:
        self._manifest, self.variants = manifest, variants
        self._reflect = cache(lambda path: reflect_alone(read(path)))
        self._shared = cache(self._shared_parts)
        by_kernel: dict[str, list[Variant]] = {name: [] for name in manifest.kernels}
        for variant in manifest.variants:
            by_kernel[variant.kernel].append(variant)
        self.kernels = [describe_kernel(manifest, name, own) for name, own in by_kernel.items()]
        self.choices = [tuple(choices(manifest, k.axes, by_kernel[k.name], winners)) for k in self.kernels]
        self.tuned_devices = tuple(tuned_devices(winners))
        self.rows = tuple(map(self._row, variants))
        self.common_needs, self.limits = _COMMON_NEEDS, LIMITS
        lists = {id(needs): needs for row in self.rows for needs in (row.needs, row.wishes, row.unused_needs)}
        needs = [*_COMMON_NEEDS.values(), *(need for needs in lists.values() for need in needs)]
        # Features are enabled in this order. Once a version's struct is chained, the others must go into it.
        ways = dict.fromkeys(way for need in needs for way in need.ways)
        self.ways = sorted(ways, key=lambda way: not way.is_only_in_version_struct)

    def _shared_parts(
        self, interface_key: str, needs_key: str, has_wave: bool, robust: bool
    ) -> tuple[tuple[Need, ...], tuple[Need, ...], tuple[Need, ...], tuple[Slot, ...], int]:
        interface, needs = self._manifest.interfaces[interface_key], self._manifest.needs[needs_key]
        rows = required(interface, needs)
        return (
            rows,
            wished(needs, rows, has_wave=has_wave, robust=robust),
            tuple(need for need in limits(layout_limits(interface, with_unused=True)) if need not in rows),
            tuple(
                Slot(b.set, b.binding, DESCRIPTOR_TYPES.get(b.kind, _UNKNOWN_DESCRIPTOR), b.count, b.used)
                for b in interface.bindings
            ),
            max(interface.push_bytes, -(-block(interface.push_constants).head.size // 4) * 4),
        )

    def _row(self, variant: Variant) -> Row:
        manifest = self._manifest
        interface, needs = manifest.interfaces[variant.interface], manifest.needs[variant.needs]
        *need_lists, slots, push_bytes = self._shared(
            variant.interface, variant.needs, bool(variant.wave), variant.robust
        )
        if variant.depends_on_host:
            fixed = {c.id: variant.constants[c.name] for c in interface.constants if is_fixed(manifest, variant, c)}
            sizes = open_sizes(variant, self._reflect(variant.spirv), fixed)
        else:
            sizes = fixed_sizes(variant, needs)
        return Row(
            need_lists[0],
            need_lists[1],
            need_lists[2],
            sizes,
            tuple(self._constants(variant)),
            slots,
            push_bytes,
            widths=sum(variant.widths),
            uses_push=interface.push_used,
            uses_subgroups=uses_subgroups(needs),
            is_robust=variant.robust,
            is_compute=interface.stage == "comp",
        )

    def _constants(self, variant: Variant) -> Iterator[Declared]:
        for c in self._manifest.interfaces[variant.interface].constants:
            is_set = c.name in variant.constants
            bits = int.from_bytes(pack_scalar(c.type, variant.constants[c.name]), "little") if is_set else 0
            yield Declared(c.name, c.id, number(c.type).size, bits, is_set, is_fixed(self._manifest, variant, c))

    @property
    def most(self) -> dict[str, int]:
        """The lengths of the arrays that the emitted code works in. None is 0, which C forbids."""
        rows = self.rows
        counts = {
            "steps": [len(row.sizes.steps) for row in rows],
            "constants": [len(row.constants) for row in rows],
            "slots": [len(row.slots) for row in rows],
            "structures": [len({way.structure for way in self.ways if way.source is Source.FEATURES})],
            "sets": [slot.set + 1 for row in rows for slot in row.slots],
        }
        return {name: max([1, *found]) for name, found in counts.items()}


class TableWriter(ABC):
    """Writes values as source text. A tuple becomes an array of its own, which all that equal it share.

    Inside other rows, a way or a variant is written as its index.
    """

    def __init__(self, tables: Tables) -> None:
        self._ways = {way: index for index, way in enumerate(tables.ways)}
        self._variants = {variant.name: index for index, variant in enumerate(tables.variants)}
        self._arrays: dict[tuple[type, str], str] = {}
        self._written: dict[int, tuple[object, str]] = {}  # by the id of a tuple, which it keeps alive
        self.definitions: list[str] = []

    def row(self, row: Any) -> str:
        return self.struct(type(row).__name__, dict(zip(row._fields, map(self.text, row), strict=True)))

    def text(self, value: Any) -> str:
        if isinstance(value, int):
            return self.number(value)
        if isinstance(value, str):
            return self.string(value)
        if isinstance(value, enum.Enum):
            return self.member(value)
        if isinstance(value, Way | Variant):
            return str(self._ways[value] if isinstance(value, Way) else self._variants[value.name])
        if isinstance(value, list):
            return self.inline_array(", ".join(map(self.text, value)))
        if hasattr(value, "_fields"):
            return self.row(value)
        if id(value) not in self._written:
            self._written[id(value)] = value, self.slice(self._array(value) if value else None, len(value))
        return self._written[id(value)][1]

    def _array(self, items: tuple[Any, ...]) -> str:
        texts, kind = list(map(self.text, items)), type(items[0])
        if (key := (kind, "\n".join(texts))) not in self._arrays:
            element = "Index" if kind in (Way, Variant) else "Value" if kind is int else kind.__name__
            self._arrays[key] = name = f"LIST_{len(self._arrays)}"
            separator = " " if element in ("Index", "Value") else "\n    "
            body = "".join(f"{separator}{text}," for text in texts) + separator[0]
            self.definitions.append(self.array(name, element, len(texts), body))
        return self._arrays[key]

    @abstractmethod
    def number(self, value: int) -> str: ...
    @abstractmethod
    def string(self, value: str) -> str: ...
    @abstractmethod
    def member(self, value: enum.Enum) -> str: ...
    @abstractmethod
    def struct(self, type: str, fields: dict[str, str]) -> str: ...
    @abstractmethod
    def inline_array(self, items: str) -> str: ...
    @abstractmethod
    def slice(self, array: str | None, length: int) -> str: ...
    @abstractmethod
    def array(self, name: str, element: str, length: int, body: str) -> str: ...


def table_texts(tables: Tables, writer: TableWriter) -> dict[str, Any]:
    """The variables that both languages' templates take."""
    return {
        "ways": list(map(writer.row, tables.ways)),
        "common_needs": {name: writer.row(need) for name, need in tables.common_needs.items()},
        "tuned_devices": writer.text(tables.tuned_devices),
        "variant_rows": writer.text(tables.rows),
        "choices": list(map(writer.text, tables.choices)),
        "lists": writer.definitions,
        "limits": tables.limits,
        "most": tables.most,
    }
