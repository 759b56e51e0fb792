"""Reads and checks one kernel file."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from shadergen._errors import shown, suggest
from shadergen._values import label, same
from shadergen._vendors import VENDORS, vendor_id
from shadergen.manifest import Allow, Rules, Scalar, VendorRule
from shadergen.spec._layout import Defaults, ProjectLayout, absolute, read_allows
from shadergen.spec._toml import TomlFile

STAGES = (
    "comp", "vert", "frag", "geom", "tesc", "tese", "task", "mesh",
    "rgen", "rint", "rahit", "rchit", "rmiss", "rcall",
)  # fmt: skip
IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\Z")
_WAVES = (0, 4, 8, 16, 32, 64, 128)


class ConstantSpec(Struct, frozen=True):
    id: Annotated[int, Meta(ge=0, lt=2**32)]
    values: list[Scalar] | None = None
    value: Scalar | str | None = None
    default: Scalar | None = None
    vendors: dict[str, Scalar] | None = None

    @property
    def settable(self) -> bool:
        return self.default is not None and self.vendors is None

    @property
    def choices(self) -> list[Scalar] | None:
        """The values that expand into variants, if this form has any."""
        if self.vendors is not None and self.default is not None:
            return list(dict.fromkeys([self.default, *self.vendors.values()]))
        return self.values


class Dispatch(Struct, frozen=True):
    tile: Annotated[list[int | str], Meta(min_length=1, max_length=3)] | None = None
    fold: Literal["x", "y"] | None = None


class Listed(Struct, frozen=True):
    """One entry of [[variants]]. What it leaves out is the kernel's."""

    name: str
    defines: dict[str, bool | int | float | str] = {}
    output: str | None = None
    target: str | None = None
    spirv: str | None = None
    stage: str | None = None
    optimize: bool | str | None = None
    debug: bool | None = None
    debug_paths: list[str] | None = None
    warnings_as_errors: bool | None = None
    optional: bool | None = None
    include_dirs: list[str] | None = None


class KernelFile(Defaults, frozen=True):
    template: str | None = None
    cases: str | None = None
    stage: str | None = None
    output: str | None = None
    debug_paths: list[str] | None = None
    tunable: list[str] = []
    axes: dict[str, Any] = {}
    derived: dict[str, Any] = {}
    constants: dict[str, Any] = {}
    dispatch: dict[str, Any] = {}
    prefer: dict[str, dict[str, list[Any]]] = {}
    variants: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Kernel:
    name: str
    project: ProjectLayout
    file: TomlFile
    spec: KernelFile
    constants: dict[str, ConstantSpec]
    dispatch: Dispatch
    listed: list[Listed]
    shader: Path
    rules: Rules

    @property
    def templated(self) -> bool:
        return self.shader.suffix == ".j2"


def shader_candidates(path: Path) -> list[Path]:
    """Where the shader of the kernel file `path` may be, in the order tried."""
    return [path.with_suffix(".comp.j2"), path.with_suffix(".comp")]


def cases_file(path: Path) -> Path:
    """Where the cases of the kernel file `path` are, if it has any."""
    file = TomlFile(path)
    named = file.data.get("cases") if "cases" in file.text else None
    if named and not (path.parent / named).is_file():
        raise file.error(f"there is no cases file {shown(path.parent / named)}", "cases")
    return absolute(path.parent / named) if named else path.with_suffix(".py")


def load_kernel(project: ProjectLayout, path: Path) -> Kernel:
    file = TomlFile(path, inherits=project.file)
    spec = file.convert(file.data, KernelFile)
    inherited = {key: value for key, value in project.defaults.items() if key not in file.data}
    inherited["defines"] = {**project.defaults.get("defines", {}), **spec.defines}
    allows = read_allows(file, spec.allow) + msgspec.convert(project.defaults.get("allow", []), list[Allow])
    spec = msgspec.structs.replace(spec, **inherited)
    constants = {n: file.convert(c, ConstantSpec, "constants", n) for n, c in spec.constants.items()}
    _check_names(file, spec)
    for name, values in spec.axes.items():
        _check_values(file, values, "axes", name)
    _check_waves(file, spec.axes.get("wave", []))
    for width in spec.widths:
        if width not in _WAVES[1:]:
            raise file.error(f"{width} is not a subgroup size", "widths", hint="use powers of two from 4 to 128")
    _check_constants(file, constants)
    if spec.variants == []:
        raise file.error("variants is empty", "variants")
    return Kernel(
        path.stem,
        project,
        file,
        spec,
        constants,
        file.convert(spec.dispatch, Dispatch, "dispatch"),
        [file.convert(entry, Listed, "variants", number) for number, entry in enumerate(spec.variants or ())],
        _shader(file, spec),
        _rules(file, spec, constants, allows),
    )


def _shader(file: TomlFile, spec: KernelFile) -> Path:
    places = [absolute(file.path.parent / spec.template)] if spec.template else shader_candidates(file.path)
    for place in places:
        if place.is_file():
            return place
    raise file.error(
        "the kernel has no shader: there is no " + " or ".join(map(shown, places)),
        "template",
        hint='put one there, or name it with template = "path"',
    )


def _check_names(file: TomlFile, spec: KernelFile) -> None:
    seen: dict[str, str] = {}
    for table, names in (("axes", spec.axes), ("derived", spec.derived), ("constants", spec.constants)):
        for name in names:
            if not IDENTIFIER.match(name):
                raise file.error(f"{name!r} is not an identifier", table, name)
            if table == "axes" and name in ("where", "tunable"):
                raise file.error(f"the key {name} belongs above the first [table]", table, name)
            if name == "shape_class" or (name == "wave" and table != "axes"):
                raise file.error(f"the name {name!r} is reserved", table, name)
            if seen.setdefault(name, table) != table:
                raise file.error(f"{name!r} stands in both [{seen[name]}] and [{table}]", table, name)


def _is_plain(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def _check_values(file: TomlFile, values: object, *keys: str) -> None:
    name = keys[-1]
    if not isinstance(values, list):
        misplaced = f"the key {name} belongs above the first [table]"
        hint = misplaced if name in KernelFile.__struct_fields__ else f"write {name} = [...]"
        raise file.error(f"the axis {name} must be a list of values", *keys, hint=hint)
    if not values:
        raise file.error(f"{name} has no values, so there would be no variants", *keys)
    if not _is_plain(values):
        raise file.error(f"{name} may hold only strings, finite numbers, booleans, lists and tables", *keys)
    seen = set()
    for text in map(label, values):
        if text in seen:
            raise file.error(f"{name} lists {text} twice", *keys)
        seen.add(text)


def _check_waves(file: TomlFile, waves: Iterable[object]) -> None:
    for wave in waves:
        if type(wave) is not int or wave not in _WAVES:
            hint = "use a power of two from 4 to 128, or 0 to assume none"
            raise file.error(f"wave {wave!r} is not a subgroup size", "axes", "wave", hint=hint)


def _check_constants(file: TomlFile, constants: dict[str, ConstantSpec]) -> None:
    owners: dict[int, str] = {}
    for name, constant in constants.items():
        forms = sum(part is not None for part in (constant.values, constant.value, constant.default))
        if forms != 1 or (constant.vendors is not None and constant.default is None):
            message = f"constant {name} needs exactly one of values, value or default; vendors go with default"
            raise file.error(message, "constants", name)
        if owners.setdefault(constant.id, name) != name:
            message = f"constants {owners[constant.id]} and {name} both have id {constant.id}"
            raise file.error(message, "constants", name, "id")
        if not _is_plain([part for part in (constant.default, constant.value) if part is not None]):
            raise file.error(f"constant {name} must be finite", "constants", name)
        if constant.choices is not None:
            _check_values(file, constant.choices, "constants", name)


def _vendor_rule(file: TomlFile, name: str, default: Scalar, vendors: dict[str, Scalar]) -> VendorRule:
    by_id = {}
    for vendor, value in vendors.items():
        if (id := vendor_id(vendor)) is None:
            hint = suggest(vendor, VENDORS) + "\nor give a PCI id such as 0x1002"
            raise file.error(f"unknown vendor {vendor!r}", "constants", name, vendor, hint=hint)
        by_id[id] = value
    return VendorRule(default, by_id)


def _rules(file: TomlFile, spec: KernelFile, constants: dict[str, ConstantSpec], allows: list[Allow]) -> Rules:
    values = {**spec.axes, **{name: c.choices for name, c in constants.items() if c.choices}}
    for name in spec.tunable:
        if name not in values:
            message = f"tunable names {name!r}, which is no axis and no constant with values"
            raise file.error(message, "tunable", name, hint=suggest(name, values))
    order = list(dict.fromkeys([*spec.tunable, *(["wave"] if "wave" in values else [])]))
    for shape_class, preferences in spec.prefer.items():
        for name, preferred in preferences.items():
            keys = ("prefer", shape_class, name)
            if name not in order:
                raise file.error(f"{name!r} is not tunable", *keys, hint=suggest(name, order))
            for value in preferred:
                if not any(same(declared, value) for declared in values[name]):
                    hint = suggest(label(value), map(label, values[name]))
                    raise file.error(f"{name} has no value {label(value)}", *keys, hint=hint)
    return Rules(
        values,
        order,
        {
            name: _vendor_rule(file, name, c.default, c.vendors)
            for name, c in constants.items()
            if c.default is not None and c.vendors is not None
        },
        [name for name, constant in constants.items() if constant.settable],
        spec.prefer,
        allows,
    )
