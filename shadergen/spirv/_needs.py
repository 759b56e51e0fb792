"""What a module needs from a device."""

from collections.abc import Iterable

from shadergen.manifest import Needs
from shadergen.spirv._module import ENABLERS, Module
from shadergen.spirv._types import Type

_VULKAN_FOR_SPIRV = {(1, 0): (1, 0), (1, 1): (1, 1), (1, 2): (1, 1), (1, 3): (1, 1), (1, 6): (1, 3)}


def read_needs(module: Module, types: dict[int, Type], features: Iterable[str], unknown: Iterable[str]) -> Needs:
    """`features` and `unknown` are needs already found, which no capability declares."""
    vulkan = _VULKAN_FOR_SPIRV.get(module.version, (1, 2))
    found: dict[str, set[str]] = {"feature": set(features), "extension": set(), "subgroup": set()}
    one_of, unsettled = set(), set(unknown)
    for name in (*module.capabilities, *module.extensions):
        ways = ENABLERS.get(name, [])
        # An extension that became core stands for its version as well; devices list it either way.
        if len(ways) > 1 and name.startswith("SPV_"):
            ways = [way for way in ways if not way.startswith("vulkan:")]
        # Vendor extensions that predate a feature are never enabled in its place.
        ways = [way for way in ways if way.startswith("feature:")] or ways
        if not ways:
            unsettled.add(name)
        elif len(ways) > 1:
            one_of.add(tuple(ways))
        elif ways[0].startswith("vulkan:"):
            vulkan = max(vulkan, (1, int(ways[0].rpartition(".")[2])))
        else:
            kind, _, value = ways[0].partition(":")
            found[kind].add(value)
    if "LocalSizeId" in module.modes:
        found["feature"].add("maintenance4")
    if found["subgroup"] and _has_extended_subgroup_types(module, types):
        found["feature"].add("shaderSubgroupExtendedTypes")
    if any(len(variable.args) > 1 for variable in module.variables("Workgroup")):
        found["feature"].add("shaderZeroInitializeWorkgroupMemory")
    return Needs(
        vulkan=vulkan,
        capabilities=tuple(sorted(set(module.capabilities))),
        features=tuple(sorted(found["feature"])),
        extensions=tuple(sorted(found["extension"])),
        subgroup_operations=tuple(sorted(found["subgroup"])),
        one_of=tuple(sorted(one_of)),
        unknown=tuple(sorted(unsettled)),
    )


def _has_extended_subgroup_types(module: Module, types: dict[int, Type]) -> bool:
    extended = {id for id, type in types.items() if type.bits not in (0, 32) and type.scalar != "f64"}
    extended -= {id for id, type in types.items() if type.kind == "pointer"}
    return bool(extended) and any(i.type in extended and i.op.startswith("OpGroupNonUniform") for i in module.bodies())
