"""Writes the generated files: tables from Khronos's registries, our own two shaders, and the JSON Schemas.

Run `python tools/generate_tables.py` after changing a pin. A test checks that they are fresh.
The registries themselves take seconds to load, which is why they are not read at run time.
"""

import json
import re
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import Any

from driver_tables import driver_tables
from vulkan_object import get_vulkan_object

from shadergen import manifest
from shadergen.spec import schemas
from shadergen.toolchain import COMPILER, Packages

PACKAGE = Path(__file__).parents[1] / "shadergen"
HEADERS = Packages("spirv-headers", ("spirv-headers==1.4.350.0",))
ENUMS = ("Capability", "BuiltIn", "StorageClass", "Decoration", "ExecutionMode", "ExecutionModel", "ImageFormat")

# What the runtime enables where a device has it: all that compute shaders can use.
RUNTIME_EXTENSIONS = """
    KHR_16bit_storage KHR_8bit_storage KHR_shader_float16_int8 KHR_shader_integer_dot_product
    KHR_cooperative_matrix KHR_vulkan_memory_model EXT_subgroup_size_control KHR_maintenance4
    EXT_scalar_block_layout KHR_uniform_buffer_standard_layout KHR_shader_subgroup_extended_types
    KHR_shader_atomic_int64 EXT_shader_atomic_float EXT_shader_atomic_float2 KHR_variable_pointers
    KHR_workgroup_memory_explicit_layout KHR_zero_initialize_workgroup_memory KHR_shader_clock
    KHR_shader_subgroup_uniform_control_flow KHR_shader_non_semantic_info KHR_shader_float_controls
    KHR_spirv_1_4 KHR_pipeline_executable_properties KHR_storage_buffer_storage_class
    EXT_shader_subgroup_ballot EXT_shader_subgroup_vote KHR_driver_properties
    KHR_buffer_device_address EXT_pipeline_robustness KHR_format_feature_flags2 EXT_shader_image_atomic_int64
    KHR_shader_bfloat16 EXT_shader_float8 EXT_shader_ocp_microscaling_types
    KHR_shader_subgroup_rotate KHR_shader_maximal_reconvergence
    KHR_shader_quad_control KHR_shader_float_controls2 KHR_shader_expect_assume KHR_shader_fma KHR_maintenance9
    KHR_shader_relaxed_extended_instruction EXT_shader_replicated_composites NV_cooperative_matrix2
    NV_shader_atomic_float16_vector NV_shader_sm_builtins NV_shader_subgroup_partitioned
    EXT_shader_subgroup_partitioned VALVE_shader_mixed_float_dot_product KHR_compute_shader_derivatives
    AMD_gcn_shader AMD_gpu_shader_half_float AMD_gpu_shader_int16 AMD_shader_ballot AMD_shader_trinary_minmax
    INTEL_shader_integer_functions2 EXT_shader_uniform_buffer_unsized_array KHR_shader_untyped_pointers
    EXT_shader_64bit_indexing EXT_shader_long_vector NV_cooperative_vector
"""


def version(name: str | None) -> list[int] | None:
    return [int(part) for part in name.split("_")[2:]] if name and name.startswith("VK_VERSION") else None


def has_flag_operands(kind: dict[str, Any]) -> bool:
    return kind["category"] == "BitEnum" and any("parameters" in flag for flag in kind["enumerants"])


def operand_kinds(operands: list[dict[str, str]], by_name: dict[str, Any]) -> str:
    """Each operand as `id`, `word`, `string` or a set of flags. Those after `*` repeat to the end."""

    def short(name: str) -> str:
        kind = by_name[name]
        if kind["category"] == "Composite":
            return " ".join(map(short, kind["bases"]))
        if has_flag_operands(kind):
            return name
        return "id" if kind["category"] == "Id" else "string" if name == "LiteralString" else "word"

    return " ".join("* " * (operand.get("quantifier") == "*") + short(operand["kind"]) for operand in operands)


def grammar() -> dict[str, Any]:
    folder = next(HEADERS.install().glob("**/spirv/unified1"))
    core = json.loads((folder / "spirv.core.grammar.json").read_text())
    glsl = json.loads((folder / "extinst.glsl.std.450.grammar.json").read_text())
    tables: dict[str, Any] = {"Op": {}, "GLSL": {i["opcode"]: i["opname"] for i in glsl["instructions"]}}
    by_name = {kind["kind"]: kind for kind in core["operand_kinds"]}
    tables["flags"] = {
        name: {int(e["value"], 0): operand_kinds(e.get("parameters", []), by_name) for e in kind["enumerants"]}
        for name, kind in by_name.items()
        if has_flag_operands(kind)
    }
    for instruction in core["instructions"]:
        kinds = [operand["kind"] for operand in instruction.get("operands", [])]
        operands = [operand for operand in instruction.get("operands", []) if "IdResult" not in operand["kind"]]
        results = ("IdResultType" in kinds) + ("IdResult" in kinds)
        tables["Op"][instruction["opcode"]] = [instruction["opname"], results, operand_kinds(operands, by_name)]
    for kind in core["operand_kinds"]:
        if kind["kind"] in ENUMS:
            tables[kind["kind"]] = {e["value"]: e["enumerant"] for e in kind["enumerants"]}
        if kind["kind"] == "Capability":
            tables["aliases"] = {a: e["enumerant"] for e in kind["enumerants"] for a in e.get("aliases", [])}
    # The pinned compiler emits these of SPV_EXT_ocp_microscaling_types, which the newest packaged headers lack.
    tables["Op"].setdefault(4195, ["OpBitcastExtractEXT", 2, "id id"])
    tables["Capability"] |= {4229: "Float4EXT", 4232: "BitcastExtractEXT"}
    return tables


def enablers(registry: Any, aliases: dict[str, str], capabilities: Collection[str]) -> dict[str, list[str]]:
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
    # The registry has renamed some of NVIDIA's capabilities that the grammar still knows by their first names.
    for name in [name for name in table if name.startswith("CooperativeMatrix") and name.endswith("EXT")]:
        if (first := name.removesuffix("EXT") + "NV") in capabilities:
            table.setdefault(first, []).extend(table.pop(name))
    return {name: list(dict.fromkeys(ways)) for name, ways in table.items()}


def runtime_features(registry: Any, enabling: dict[str, list[str]]) -> dict[str, Any]:
    """For each Vulkan version and each extension that shaders can need: whether the runtime enables it, and the
    sType and members of its feature structs. The `vulkan` package declares only the older structs."""
    numbers = {field.name: field.value for field in registry.enums["VkStructureType"].fields}
    ways = {way for found in enabling.values() for way in found} | {"feature:meshShader"}
    enabled = {f"VK_{name}" for name in RUNTIME_EXTENSIONS.split()}
    named = {way.removeprefix("extension:") for way in ways if way.startswith("extension:")}
    table: dict[str, Any] = {name: [name in enabled, []] for name in sorted(enabled | named)}
    for struct in registry.structs.values():
        if "VkPhysicalDeviceFeatures2" in struct.extends:
            members = [member.name for member in struct.members[2:]]
            entry = [numbers[struct.sType], " ".join(members)]
            if core := re.fullmatch(r"VkPhysicalDeviceVulkan1([123])Features", struct.name):
                table.setdefault(f"1.{max(core[1], '2')}", [True, []])[1].append(entry)  # 1.1's came with 1.2
            for name in sorted(struct.extensions):
                if name in enabled or any(f"feature:{member}" in ways for member in members):
                    table.setdefault(name, [False, []])[1].append(entry)
    return table


def host_tables(registry: Any, extensions: Collection[str]) -> dict[str, Any]:
    """What the emitted C and Rust need beside the feature structs. A property is given as its struct's sType, and
    the index of its 32-bit word after pNext."""
    numbers = {field.name: field.value for field in registry.enums["VkStructureType"].fields}
    properties = {}
    for name in ("SubgroupProperties", "FloatControlsProperties", "MeshShaderPropertiesEXT"):
        struct, word = registry.structs[f"VkPhysicalDevice{name}"], 0
        for member in struct.members[2:]:
            if member.name.startswith(("supported", "quad", "shader", "maxMeshOutput")):
                properties[member.name] = [numbers[struct.sType], word]
            word += int(member.fixedSizeArray[0]) if member.fixedSizeArray else 1

    def needed_by(name: str) -> set[str]:
        named = set(re.findall(r"\w+", registry.extensions[name].depends or "")) & registry.extensions.keys()
        direct = {
            n for n in named if registry.extensions[n].device and registry.extensions[n].promotedTo != "VK_VERSION_1_1"
        }
        return direct.union(*map(needed_by, direct))

    newest = registry.structs["VkPhysicalDeviceVulkan14Features"]
    return {
        "core": [member.name for member in registry.structs["VkPhysicalDeviceFeatures"].members],
        "1.4": [numbers[newest.sType], " ".join(member.name for member in newest.members[2:])],
        "properties": properties,
        "dependencies": {n: sorted(needed_by(n)) for n in extensions if n in registry.extensions and needed_by(n)},
    }


def tables() -> dict[Path, bytes]:
    registry, spirv = get_vulkan_object(), grammar()
    spirv["enablers"] = enablers(registry, spirv.pop("aliases"), spirv["Capability"].values())
    promoted = {name: core for name, e in registry.extensions.items() if (core := version(e.promotedTo))}
    features = runtime_features(registry, spirv["enablers"])
    contents = {
        "spirv/grammar.json": spirv,
        "targets/promoted.json": promoted,
        "targets/features.json": features,
        "generate/hosts/vulkan.json": host_tables(registry, features),
        "driver/registry.json": driver_tables(registry),
    }
    files = {PACKAGE / name: compact(table).encode() for name, table in contents.items()}
    files[PACKAGE.parent / "docs/manifest.schema.json"] = f"{json.dumps(manifest.schema(), indent=1)}\n".encode()
    files |= {PACKAGE.parent / "docs" / name: data for name, data in schemas().items()}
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
