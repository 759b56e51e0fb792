"""Writes the generated files: tables from Khronos's registries, our own two shaders, and the JSON Schema.

Run `python tools/generate_tables.py` after changing a pin. A test checks that they are fresh.
The registries themselves take seconds to load, which is why they are not read at run time.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

from vulkan_object import get_vulkan_object

from shadergen import manifest
from shadergen.toolchain import COMPILER, Packages

PACKAGE = Path(__file__).parents[1] / "shadergen"
HEADERS = Packages("spirv-headers", ("spirv-headers==1.4.350.0",))
ENUMS = ("Capability", "BuiltIn", "StorageClass", "Decoration", "ExecutionMode", "ExecutionModel")

# What the runtime enables where a device has it: all that the `vulkan` package knows for compute.
RUNTIME_EXTENSIONS = """
    KHR_16bit_storage KHR_8bit_storage KHR_shader_float16_int8 KHR_shader_integer_dot_product
    KHR_cooperative_matrix KHR_vulkan_memory_model EXT_subgroup_size_control KHR_maintenance4
    EXT_scalar_block_layout KHR_uniform_buffer_standard_layout KHR_shader_subgroup_extended_types
    KHR_shader_atomic_int64 EXT_shader_atomic_float EXT_shader_atomic_float2 KHR_variable_pointers
    KHR_workgroup_memory_explicit_layout KHR_zero_initialize_workgroup_memory KHR_shader_clock
    KHR_shader_subgroup_uniform_control_flow KHR_shader_non_semantic_info KHR_shader_float_controls
    KHR_spirv_1_4 KHR_pipeline_executable_properties KHR_storage_buffer_storage_class
    EXT_shader_subgroup_ballot EXT_shader_subgroup_vote KHR_driver_properties
"""


def version(name: str | None) -> list[int] | None:
    return [int(part) for part in name.split("_")[2:]] if name and name.startswith("VK_VERSION") else None


def grammar() -> dict[str, Any]:
    folder = next(HEADERS.install().glob("**/spirv/unified1"))
    core = json.loads((folder / "spirv.core.grammar.json").read_text())
    glsl = json.loads((folder / "extinst.glsl.std.450.grammar.json").read_text())
    tables: dict[str, Any] = {"Op": {}, "GLSL": {i["opcode"]: i["opname"] for i in glsl["instructions"]}}
    for instruction in core["instructions"]:
        kinds = [operand["kind"] for operand in instruction.get("operands", [])]
        results = ("IdResultType" in kinds) + ("IdResult" in kinds)
        tables["Op"][instruction["opcode"]] = [instruction["opname"], results]
    for kind in core["operand_kinds"]:
        if kind["kind"] in ENUMS:
            tables[kind["kind"]] = {e["value"]: e["enumerant"] for e in kind["enumerants"]}
        if kind["kind"] == "Capability":
            tables["aliases"] = {a: e["enumerant"] for e in kind["enumerants"] for a in e.get("aliases", [])}
    return tables


def enablers(registry: Any, aliases: dict[str, str]) -> dict[str, list[str]]:
    """For each SPIR-V capability and extension, the things of which a device needs one."""
    table: dict[str, list[str]] = {}
    for entry in registry.spirv:
        ways = table.setdefault(aliases.get(entry.name, entry.name), [])
        for way in entry.enable:
            if way.version:
                ways.append("vulkan:{}.{}".format(*version(way.version) or ()))
            elif way.extension:
                ways.append(f"extension:{way.extension}")
            elif way.member == "subgroupSupportedOperations":
                operation = way.value.removeprefix("VK_SUBGROUP_FEATURE_").partition("_BIT")[0]
                ways.append(f"subgroup:{operation.lower()}")
            else:
                ways.append(f"feature:{way.feature or way.member}")
    return {name: list(dict.fromkeys(ways)) for name, ways in table.items()}


def runtime_extensions(registry: Any) -> dict[str, Any]:
    """For each extension, its feature struct and that struct's type, if it has one."""
    table: dict[str, Any] = {f"VK_{name}": None for name in RUNTIME_EXTENSIONS.split()}
    for struct in registry.structs.values():
        if "VkPhysicalDeviceFeatures2" in struct.extends:
            for name in table.keys() & set(struct.extensions):
                table[name] = [struct.name, struct.sType]
    return table


def tables() -> dict[Path, bytes]:
    registry, spirv = get_vulkan_object(), grammar()
    spirv["enablers"] = enablers(registry, spirv.pop("aliases"))
    promoted = {name: core for name, e in registry.extensions.items() if (core := version(e.promotedTo))}
    contents = {
        "spirv/grammar.json": spirv,
        "targets/promoted.json": promoted,
        "runtime/extensions.json": runtime_extensions(registry),
    }
    files = {PACKAGE / name: compact(table).encode() for name, table in contents.items()}
    files[PACKAGE.parent / "docs/manifest.schema.json"] = f"{json.dumps(manifest.schema(), indent=1)}\n".encode()
    return files | {source.with_suffix(".spv"): compiled(source) for source in PACKAGE.glob("*/*.comp")}


def compiled(source: Path) -> bytes:
    """Our own two shaders ship compiled, as the runtime has no compiler."""
    command = [str(COMPILER.install() / "bin/glslc"), "--target-env=vulkan1.1", "-O", "-o", "-"]
    return subprocess.run([*command, source], capture_output=True, check=True).stdout


def compact(table: dict[str, Any]) -> str:
    return "{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in table.items()) + "\n}\n"


if __name__ == "__main__":
    for path, data in tables().items():
        path.write_bytes(data)
