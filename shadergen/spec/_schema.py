"""JSON Schemas of kernel files and project files, from which an editor completes and checks them."""

from typing import Any

import msgspec

from shadergen.manifest import Allow
from shadergen.spec._constants import ConstantSpec
from shadergen.spec._kernel import STAGES, WAVES, Dispatch, KernelFile, Listed
from shadergen.spec._layout import ProjectFile
from shadergen.spec._options import LANGUAGES, OUTPUT_FORMATS, TARGETS

_CHOICES = {
    "target": TARGETS,
    "stage": STAGES,
    "language": LANGUAGES,
    "output_format": OUTPUT_FORMATS,
    "optimize": (True, False, "size"),
    "hlsl_compiler": ("slang", "glslc"),
}
_MEANINGS = {
    "allow": "Findings that are accepted, each with a reason.",
    "axes": "A list of values for each axis. There is a variant for each combination.",
    "cases": "The path of the cases file. By default NAME.py.",
    "constants": "Specialization constants, by name.",
    "defines": "Macros for the compiler.",
    "derived": "An expression for each further value that the shader sees.",
    "dispatch": "How a grid of work items becomes workgroups.",
    "emit": "What a build also writes: c, rust, or the path of a template.",
    "forbid": "SPIR-V capabilities that must not appear.",
    "glslc": "A glslc executable to compile with.",
    "name": "A Jinja string that names each variant.",
    "optional": "Skip a variant if the compiler lacks an extension that it needs.",
    "out": "The output folder.",
    "output": "A Jinja string: a path in the output folder at which the module is also put.",
    "preamble": "GLSL that goes after the shader's #version.",
    "prefer": "For each shape class, the values of tunable names to prefer.",
    "robust": "The host enables robustBufferAccess.",
    "sets": "Named tables of keys, which an entry of [[variants]] takes in with `use`.",
    "source": "The folder of the kernel files.",
    "template": "The shader's path, as a Jinja string.",
    "tunable": "The axes and constants that the runtime may choose, most important first.",
    "variants": "Variants that are listed outright.",
    "where": "Expressions. A variant exists only if all hold.",
    "widths": "The subgroup sizes that a variant with no `wave` is meant for.",
}


def _table(struct: type) -> dict[str, Any]:
    """The structs leave some tables untyped, so that a build can give its own messages for them."""
    table: dict[str, Any] = msgspec.json.schema(struct)["$defs"][struct.__name__]
    keys = {name: _key(name, own) for name, own in table["properties"].items()}
    return {"type": "object", "properties": keys, "required": table["required"], "additionalProperties": False}


def _key(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null."""
    ways = [way for way in schema.get("anyOf", [schema]) if way.get("type") != "null"]
    own = {"enum": list(_CHOICES[name])} if name in _CHOICES else {"anyOf": ways} if ways[1:] else ways[0]
    default = {"default": schema["default"]} if schema.get("default") is not None else {}
    return (_nested(name) or own) | default | ({"description": _MEANINGS[name]} if name in _MEANINGS else {})


def _nested(name: str) -> dict[str, Any] | None:
    match name:
        case "allow":
            return {"type": "array", "items": _table(Allow)}
        case "axes":
            waves = {"type": "array", "items": {"enum": list(WAVES)}}
            return {"type": "object", "properties": {"wave": waves}, "additionalProperties": {"type": "array"}}
        case "constants":
            short = {"type": ["boolean", "number", "string", "array"]}
            return {"type": "object", "additionalProperties": {"anyOf": [short, _table(ConstantSpec)]}}
        case "dispatch":
            return _table(Dispatch)
        case "sets":
            return {"type": "object", "additionalProperties": _table(Listed) | {"required": []}}
        case "variants":
            return {"type": "array", "items": _table(Listed)}
    return None


def schemas() -> dict[str, bytes]:
    """By the names of their files. They keep to draft 7, which editors know best."""
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    return {
        f"{name}.schema.json": msgspec.json.format(
            msgspec.json.encode(draft | {"title": f"A {name} file of shadergen"} | _table(struct)), indent=1
        )
        + b"\n"
        for name, struct in (("kernel", KernelFile), ("project", ProjectFile))
    }
