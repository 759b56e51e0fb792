"""Reads and checks one kernel file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from shadergen.base.errors import BuildError, shown, suggest
from shadergen.manifest import VENDORS, Allow, Rules, Scalar, VendorRule, label, same, vendor_id
from shadergen.spec._constants import ConstantSpec, check_values, read_constants
from shadergen.spec._layout import Defaults, ProjectLayout, absolute, read_allows
from shadergen.spec._toml import TomlFile

STAGES = (
    "comp", "vert", "frag", "geom", "tesc", "tese", "task", "mesh",
    "rgen", "rint", "rahit", "rchit", "rmiss", "rcall",
)  # fmt: skip
IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\Z")
_SHADER_SUFFIXES = (".comp.j2", ".comp", ".spv", ".slang.j2", ".slang", ".hlsl.j2", ".hlsl")
WAVES = (0, 4, 8, 16, 32, 64, 128)


class Dispatch(Struct, frozen=True):
    tile: Annotated[list[int | str], Meta(min_length=1, max_length=3)] | None = None
    fold: Literal["x", "y"] | None = None


class Listed(Struct, frozen=True):
    """One entry of [[variants]]. What it leaves out is the kernel's."""

    name: str
    template: str | None = None
    language: str | None = None
    entry_point: str | None = None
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
    preamble: str | None = None
    std: str | None = None
    nan_clamp: bool | None = None
    preserve_bindings: bool | None = None
    auto_bind_uniforms: bool | None = None
    hlsl_compiler: str | None = None
    hlsl_iomap: bool | None = None
    hlsl_offsets: bool | None = None
    hlsl_16bit_types: bool | None = None
    slang_flags: list[str] | None = None
    output_format: str | None = None
    constants: dict[str, Any] = {}
    use: list[str] = []  # the names of [sets], whose keys it takes


class KernelFile(Defaults, frozen=True):
    template: str | None = None
    language: str | None = None
    entry_point: str | None = None
    cases: str | None = None
    stage: str | None = None
    output: str | None = None
    debug_paths: list[str] | None = None
    tunable: list[str] = []
    axes: dict[str, Any] = {}
    derived: dict[str, Any] = {}
    sets: dict[str, dict[str, Any]] = {}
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
    entry_constants: dict[int, dict[str, ConstantSpec]]  # by number, for the entries that have their own
    dispatch: Dispatch
    listed: list[Listed]
    shader: Path  # where variants differ in this, each has a copy of the kernel that holds its own
    rules: Rules

    @property
    def templated(self) -> bool:
        return self.shader.suffix == ".j2"

    @property
    def precompiled(self) -> bool:
        return self.shader.suffix == ".spv"


def shader_candidates(path: Path) -> list[Path]:
    """Where the shader of the kernel file `path` may be, in the order tried."""
    return [path.with_suffix(suffix) for suffix in _SHADER_SUFFIXES]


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
    allows = read_allows(file, spec.allow) + msgspec.convert(project.defaults.get("allow", []), list[Allow])
    inherited = {key: value for key, value in project.defaults.items() if key not in (*file.data, "constants")}
    inherited["defines"] = {**project.defaults.get("defines", {}), **spec.defines}
    spec = msgspec.structs.replace(spec, **inherited)
    shared = (
        read_constants(TomlFile(project.file), project.defaults["constants"], {})
        if project.file and "constants" in project.defaults
        else {}
    )
    constants = read_constants(file, spec.constants, shared)
    if spec.variants == []:
        raise file.error("variants is empty", "variants")
    listed = [_entry(file, spec, number, entry) for number, entry in enumerate(spec.variants or ())]
    own = {n: read_constants(file, e.constants, constants, "variants", n) for n, e in enumerate(listed) if e.constants}
    _check_names(file, spec, [name for table in (constants, *own.values()) for name in table])
    for name, values in spec.axes.items():
        _check_axis(file, name, values)
    _check_waves(file, spec.axes.get("wave", []))
    for width in spec.widths:
        if width not in WAVES[1:]:
            raise file.error(f"{width} is not a subgroup size", "widths", hint="use powers of two from 4 to 128")
    dispatch, rules = (
        file.convert(spec.dispatch, Dispatch, "dispatch"),
        _rules(file, spec, [constants, *own.values()], allows),
    )
    is_per_variant = is_computed(spec.template) or (listed and all(entry.template for entry in listed))
    shader = path if is_per_variant else find_shader(file, spec.template)
    return Kernel(path.stem, project, file, spec, constants, own, dispatch, listed, shader, rules)


def _entry(file: TomlFile, spec: KernelFile, number: int, entry: dict[str, Any]) -> Listed:
    """An entry of [[variants]], laid over the sets that it uses."""
    listed, merged = file.convert(entry, Listed, "variants", number), dict[str, Any]()
    for name in listed.use:
        if name not in spec.sets:
            raise file.error(f"there is no set {name!r}", "variants", number, name, hint=suggest(name, spec.sets))
        file.convert({**spec.sets[name], "name": name}, Listed, "sets", name)
    for part in (*(spec.sets[name] for name in listed.use), entry) if listed.use else ():
        merged |= {
            key: merged.get(key, {}) | value if isinstance(value, dict) else value for key, value in part.items()
        }
    return msgspec.convert(merged, Listed) if merged else listed


class MissingShader(BuildError):
    places: list[Path]  # where it was looked for


def is_computed(template: str | None) -> bool:
    """Whether a `template` key is a Jinja string rather than a plain path."""
    return template is not None and ("{{" in template or "{%" in template)


def find_shader(file: TomlFile, template: str | None, *entry: str | int) -> Path:
    """`entry` is the place in the file of the [[variants]] entry that names it, if one does."""
    places = [absolute(file.path.parent / template)] if template else shader_candidates(file.path)
    for place in places:
        if place.is_file():
            return place
    message = "the kernel has no shader: there is no " + " or ".join(map(shown, places[:2]))
    message += "" if template else ", nor a .slang, .hlsl or .spv file of that name"
    error = MissingShader(message)
    vars(error).update(
        vars(file.error(message, *entry, "template", hint='put one there, or name it with template = "path"')),
        places=places,
    )
    raise error


def _check_names(file: TomlFile, spec: KernelFile, constants: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for table, names in (("axes", spec.axes), ("derived", spec.derived), ("constants", constants)):
        for name in names:
            if not IDENTIFIER.match(name):
                raise file.error(f"{name!r} is not an identifier", table, name)
            if table == "axes" and name in ("where", "tunable"):
                raise file.error(f"the key {name} belongs above the first [table]", table, name)
            if name == "shape_class" or (name == "wave" and table != "axes"):
                raise file.error(f"the name {name!r} is reserved", table, name)
            if seen.setdefault(name, table) != table:
                raise file.error(f"{name!r} stands in both [{seen[name]}] and [{table}]", table, name)


def _check_axis(file: TomlFile, name: str, values: object) -> None:
    if not isinstance(values, list):
        misplaced = f"the key {name} belongs above the first [table]"
        hint = misplaced if name in KernelFile.__struct_fields__ else f"write {name} = [...]"
        raise file.error(f"the axis {name} must be a list of values", "axes", name, hint=hint)
    check_values(file, values, "axes", name)


def _check_waves(file: TomlFile, waves: Iterable[object]) -> None:
    for wave in waves:
        if type(wave) is not int or wave not in WAVES:
            hint = "use a power of two from 4 to 128, or 0 to assume none"
            raise file.error(f"wave {wave!r} is not a subgroup size", "axes", "wave", hint=hint)


def _vendor_rule(file: TomlFile, name: str, default: Scalar, vendors: dict[str, Scalar]) -> VendorRule:
    by_id = {}
    for vendor, value in vendors.items():
        if (id := vendor_id(vendor)) is None:
            hint = suggest(vendor, VENDORS) + "\nor give a PCI id such as 0x1002"
            raise file.error(f"unknown vendor {vendor!r}", "constants", name, vendor, hint=hint)
        by_id[id] = value
    return VendorRule(default, by_id)


def _rules(file: TomlFile, spec: KernelFile, tables: list[dict[str, ConstantSpec]], allows: list[Allow]) -> Rules:
    values, constants = dict(spec.axes), [item for table in tables for item in table.items()]
    for name, constant in constants:
        if constant.choices:
            values[name] = list(dict.fromkeys([*values.get(name, ()), *constant.choices]))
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
            for name, c in constants
            if c.default is not None and c.vendors is not None
        },
        list(dict.fromkeys(name for name, constant in constants if constant.settable)),
        spec.prefer,
        allows,
    )
