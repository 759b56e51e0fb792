"""What a module needs from a device, by the SPIR-V environment appendix of the Vulkan specification.

Most needs follow from the declared capabilities. Where one capability stands for several features,
the instructions that use it say which.
"""

from collections.abc import Iterable, Iterator

from shadergen.base.interface import Interface, Needs
from shadergen.spirv._grammar import ENABLERS
from shadergen.spirv._outline import Outline
from shadergen.spirv._types import Type

_VULKAN_FOR_SPIRV = {(1, 0): (1, 0), (1, 1): (1, 1), (1, 2): (1, 1), (1, 3): (1, 1), (1, 6): (1, 3)}
_FLOAT_CONTROLS = (
    "DenormPreserve", "DenormFlushToZero", "SignedZeroInfNanPreserve", "RoundingModeRTE", "RoundingModeRTZ",
)  # fmt: skip
_FEATURE_FOR_MODE = {
    "LocalSizeId": "maintenance4",
    "SubgroupUniformControlFlowKHR": "shaderSubgroupUniformControlFlow",
    "MaximallyReconvergesKHR": "shaderMaximalReconvergence",
    "EarlyAndLateFragmentTestsAMD": "shaderEarlyAndLateFragmentTests",
}
_FEATURE_FOR_STAGE = {"mesh": "meshShader", "task": "taskShader"}
_STORES_FEATURE = {
    "frag": "fragmentStoresAndAtomics",
    **dict.fromkeys(("vert", "tesc", "tese", "geom"), "vertexPipelineStoresAndAtomics"),
}
_MESH_LIMITS = {"OutputVertices": "maxMeshOutputVertices", "OutputPrimitivesEXT": "maxMeshOutputPrimitives"}
_ATOMIC_PLACE = {"Workgroup": "Shared", "Image": "Image"}
_FLOAT_ATOMICS = {"OpAtomicFAddEXT": "AtomicAdd", "OpAtomicFMinEXT": "AtomicMinMax", "OpAtomicFMaxEXT": "AtomicMinMax"}
_BIT_OPS = ("OpBitCount", "OpBitReverse", "OpBitFieldInsert", "OpBitFieldSExtract", "OpBitFieldUExtract")
_OPS_WITH_NEEDS = (
    "OpAtomic",
    "OpGroupNonUniform",
    "OpReadClockKHR",
    "OpFmaKHR",
    "OpExtInstWithForwardRefsKHR",
    *_BIT_OPS,
)
_DEVICE_SCOPE = 1


def read_needs(module: Outline, interface: Interface, features: Iterable[str], unknown: Iterable[str]) -> Needs:
    """`features` and `unknown` are needs already found, which no capability declares."""
    vulkan = _VULKAN_FOR_SPIRV.get(module.version, (1, 2))
    features = {*features, *_by_declaration(module, interface), *_by_instruction(module)}
    found: dict[str, set[str]] = {"feature": features, "extension": set(), "subgroup": set()}
    one_of, unsettled = set(), set(unknown)
    for name in (*module.capabilities, *module.extensions):
        ways = ENABLERS.get(name, [])
        # An extension that became core stands for its version as well; devices list it either way.
        if len(ways) > 1 and name.startswith("SPV_"):
            ways = [way for way in ways if not way.startswith("vulkan:")]
        # Vendor extensions that predate a feature are never enabled in its place.
        if not name.endswith("WithoutFormat"):
            ways = [way for way in ways if way.startswith("feature:")] or ways
        if not ways:
            unsettled.add(name)
        elif len(ways) > 1:
            if not any(way.removeprefix("feature:") in features for way in ways):
                one_of.add(tuple(ways))
        elif ways[0].startswith("vulkan:"):
            vulkan = max(vulkan, (1, int(ways[0].rpartition(".")[2])))
        else:
            kind, _, value = ways[0].partition(":")
            found[kind].add(value)
    limits = _MESH_LIMITS if interface.stage == "mesh" else {}
    return Needs(
        vulkan=vulkan,
        capabilities=tuple(sorted(set(module.capabilities))),
        features=tuple(sorted(features)),
        extensions=tuple(sorted(found["extension"])),
        subgroup_operations=tuple(sorted(found["subgroup"])),
        one_of=tuple(sorted(one_of)),
        unknown=tuple(sorted(unsettled)),
        limits=tuple((limit, module.modes[mode][0]) for mode, limit in limits.items() if mode in module.modes),
    )


def _by_declaration(module: Outline, interface: Interface) -> Iterator[str]:
    for mode, operands in module.all_modes:
        if mode in _FLOAT_CONTROLS:
            yield f"shader{mode}Float{operands[0]}"
        elif mode in _FEATURE_FOR_MODE:
            yield _FEATURE_FOR_MODE[mode]
    if interface.stage in _FEATURE_FOR_STAGE:
        yield _FEATURE_FOR_STAGE[interface.stage]
    if interface.stage in _STORES_FEATURE and any(b.used and b.access != "read" for b in interface.bindings):
        yield _STORES_FEATURE[interface.stage]
    if interface.stage not in ("comp", "frag") and "GroupNonUniformQuad" in module.capabilities:
        yield "subgroupQuadOperationsInAllStages"
    if any(len(variable.args) > 1 for variable in module.variables("Workgroup")):
        yield "shaderZeroInitializeWorkgroupMemory"
    for variable in module.variables("Uniform"):
        block = module.types[module.types[variable.type].pointee]
        if "Block" in module.decorations[block.id] and block.parts[-1].kind == "runtime_array":
            yield "shaderUniformBufferUnsizedArray"


def _by_instruction(module: Outline) -> Iterator[str]:
    has_narrow_or_wide = any(_is_extended(type) for type in module.types_made_by("OpTypeInt", "OpTypeFloat"))
    for op in module.functions.ops():
        if not op.startswith(_OPS_WITH_NEEDS):
            continue
        instructions = module.functions[op]
        if op.startswith("OpAtomic"):
            for i in instructions:
                yield from _atomic_feature(op, module, module.type_of(i.args[0]))
        elif op.startswith("OpGroupNonUniform"):
            for i in instructions if has_narrow_or_wide else ():
                if any(_is_extended(module.type_of(id)) for id in (i.result, *i.ids[1:2])):
                    yield "shaderSubgroupExtendedTypes"
            if op == "OpGroupNonUniformRotateKHR" and any(len(i.args) > 3 for i in instructions):
                yield "shaderSubgroupRotateClustered"
            if op.endswith("Broadcast") and any(i.args[2] not in module.declared for i in instructions):
                yield "subgroupBroadcastDynamicId"
        elif op == "OpReadClockKHR":
            scopes = {module.declared[i.args[0]].args[0] for i in instructions}
            yield from ("shaderDeviceClock" if scope == _DEVICE_SCOPE else "shaderSubgroupClock" for scope in scopes)
        elif op == "OpFmaKHR":
            yield from (f"shaderFmaFloat{module.types[i.type].bits}" for i in instructions)
        elif op == "OpExtInstWithForwardRefsKHR":
            yield "shaderRelaxedExtendedInstruction"
        elif op in _BIT_OPS and has_narrow_or_wide and any(module.type_of(i.args[0]).bits != 32 for i in instructions):
            yield "maintenance9"


def _is_extended(type: Type) -> bool:
    """Whether subgroup operations on the type need shaderSubgroupExtendedTypes."""
    return type.kind != "pointer" and type.bits not in (0, 32) and type.scalar != "f64"


def _atomic_feature(op: str, module: Outline, pointer: Type) -> Iterator[str]:
    value, place = module.types[pointer.pointee], _ATOMIC_PLACE.get(pointer.storage, "Buffer")
    if value.kind == "vector":
        yield "shaderFloat16VectorAtomics"
    elif value.scalar[0] == "f":
        yield f"shader{place}Float{value.bits}{_FLOAT_ATOMICS.get(op, 'Atomics')}"
    elif value.bits == 64:
        yield f"shader{place}Int64Atomics"
