"""What a device can do. A live device and a profile file are both reduced to this."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from shadergen.manifest import VENDORS, Matrix

_PROMOTED: dict[str, list[int]] = json.loads(Path(__file__).with_name("promoted.json").read_bytes())

# What each version requires of every device, as far as shaders can tell.
_REQUIRED_FEATURES = {
    (1, 1): "multiview",
    (1, 2): "uniformBufferStandardLayout shaderSubgroupExtendedTypes subgroupBroadcastDynamicId",
    (1, 3): """vulkanMemoryModel vulkanMemoryModelDeviceScope bufferDeviceAddress maintenance4
        shaderIntegerDotProduct subgroupSizeControl computeFullSubgroups shaderDemoteToHelperInvocation
        shaderZeroInitializeWorkgroupMemory""",
}
STAGE_NAMES = {
    "COMPUTE": "comp", "VERTEX": "vert", "FRAGMENT": "frag", "GEOMETRY": "geom", "TESSELLATION_CONTROL": "tesc",
    "TESSELLATION_EVALUATION": "tese", "TASK": "task", "MESH": "mesh", "RAYGEN": "rgen", "INTERSECTION": "rint",
    "ANY_HIT": "rahit", "CLOSEST_HIT": "rchit", "MISS": "rmiss", "CALLABLE": "rcall",
}  # fmt: skip


class Limits(msgspec.Struct, frozen=True):
    """Vulkan's own names, with the least that versions 1.0 to 1.3 guarantee."""

    maxComputeWorkGroupInvocations: int = 128
    maxComputeWorkGroupSize: tuple[int, int, int] = (128, 128, 64)
    maxComputeWorkGroupCount: tuple[int, int, int] = (65535, 65535, 65535)
    maxComputeSharedMemorySize: int = 16384
    maxPushConstantsSize: int = 128
    maxStorageBufferRange: int = 2**27
    maxUniformBufferRange: int = 16384
    maxPerStageDescriptorStorageBuffers: int = 4
    maxPerStageDescriptorUniformBuffers: int = 12
    maxBoundDescriptorSets: int = 4
    maxPerStageDescriptorStorageImages: int = 4
    maxPerStageDescriptorSampledImages: int = 16
    maxPerStageDescriptorSamplers: int = 16
    maxPerStageResources: int = 128
    maxMeshOutputVertices: int = 256
    maxMeshOutputPrimitives: int = 256


class Subgroups(msgspec.Struct, frozen=True):
    size: int = 0  # the default; 0 if unknown
    sizes: tuple[int, ...] = ()  # every width that the device may run
    fixed: bool = False
    can_require: bool = False
    max_subgroups: int = 0  # maxComputeWorkgroupSubgroups; 0 if unknown
    operations: frozenset[str] = frozenset()
    misreported: dict[int, int] = {}  # the lanes that a probe counted, where that is not the width
    stages: frozenset[str] = frozenset({"comp"})  # those that have the operations
    size_is_exact: bool = False  # rather than a bound

    def guaranteed(self, *, may_vary: bool = False) -> tuple[int, ...]:
        """The widths that a pipeline can count on. SPIR-V 1.6 lets the width vary unless one is requested."""
        if self.fixed or self.can_require:
            return self.sizes
        return (self.size,) if self.size_is_exact and not may_vary else ()

    def __str__(self) -> str:
        sizes = " or ".join(map(str, self.sizes))
        if self.fixed:
            return f"is fixed at {sizes}"
        if self.can_require:
            return f"offers {sizes}"
        if self.size_is_exact:
            return f"runs {self.size}, or from SPIR-V 1.6 on picks {sizes} itself; none can be requested"
        return f"picks {sizes} itself, and none can be requested" if sizes else "has no known subgroup size"


class Target(msgspec.Struct, frozen=True):
    name: str
    vendor: int
    vulkan: tuple[int, int]
    features: frozenset[str]
    extensions: frozenset[str]
    limits: Limits
    subgroups: Subgroups
    matrices: frozenset[Matrix] | None = None  # None if unknown
    driver: str = ""
    stated: frozenset[str] | None = None  # the features and properties that a profile mentions; None for a device
    cores: int = 0  # NVIDIA's multiprocessors, AMD's compute units or Arm's shader cores; 0 if unknown

    @property
    def is_emulated(self) -> bool:
        """Our own driver marks its devices' names."""
        return self.name.endswith(" (emulated)")

    def is_silent_on(self, name: str) -> bool:
        return self.stated is not None and name not in self.stated


def is_core(extension: str, vulkan: tuple[int, int]) -> bool:
    return extension in _PROMOTED and tuple(_PROMOTED[extension]) <= vulkan


class _Properties(Limits, frozen=True):
    vendorID: int = 0
    subgroupSize: int = 0
    minSubgroupSize: int = 0
    maxSubgroupSize: int = 0
    maxComputeWorkgroupSubgroups: int = 0
    requiredSubgroupSizeStages: list[str] = []
    subgroupSupportedStages: list[str] = msgspec.field(default_factory=lambda: ["COMPUTE"])
    subgroupSupportedOperations: list[str] = []
    shaderSMCount: int = 0
    activeComputeUnitCount: int = 0
    shaderCoreCount: int = 0


def describe(
    name: str,
    vulkan: tuple[int, int],
    features: Mapping[str, object],
    extensions: Collection[str],
    properties: Mapping[str, Any],
) -> Target:
    """A target from Vulkan's features and properties, by member name. What is left out is the minimum."""
    given = msgspec.convert(dict(properties), _Properties, strict=False)
    required = " ".join(names for version, names in _REQUIRED_FEATURES.items() if version <= vulkan).split()
    # SPIR-V's float controls hang on boolean properties, which serve as features here.
    flags = {**dict.fromkeys(required, True), **{k: v for k, v in properties.items() if v is True}, **features}
    present = frozenset(feature for feature, on in flags.items() if on)
    limits = Limits(*(getattr(given, field) for field in Limits.__struct_fields__))
    subgroups, stated = _subgroups(given, vulkan, present), frozenset({*features, *properties})
    cores = given.shaderSMCount or given.activeComputeUnitCount or given.shaderCoreCount
    return Target(
        name, given.vendorID, vulkan, present, frozenset(extensions), limits, subgroups, stated=stated, cores=cores
    )


def _subgroups(given: _Properties, vulkan: tuple[int, int], features: frozenset[str]) -> Subgroups:
    low, high = given.minSubgroupSize, given.maxSubgroupSize
    # A profile with no vendor is a floor: its subgroupSize means "at least". Intel's means "at most", as its drivers
    # pick a width for each shader.
    runs_its_size = given.vendorID not in (0, VENDORS["intel"])
    if not (low and high) and runs_its_size and "subgroupSizeControl" not in features:
        low = high = given.subgroupSize
    sizes = tuple(size for size in (1, 2, 4, 8, 16, 32, 64, 128) if low <= size <= high)
    operations = {name.removeprefix("VK_SUBGROUP_FEATURE_") for name in given.subgroupSupportedOperations}
    operations = {name.partition("_BIT")[0].lower() for name in operations} | {"basic"}
    operations |= {"rotate"} if "shaderSubgroupRotate" in features else set()
    stages = _stages(given.subgroupSupportedStages)
    controlled = {"subgroupSizeControl", "computeFullSubgroups"} <= features
    return Subgroups(
        size=given.subgroupSize or high,
        sizes=sizes,
        fixed=len(sizes) == 1,
        can_require=controlled and bool(sizes) and "comp" in _stages(given.requiredSubgroupSizeStages),
        max_subgroups=given.maxComputeWorkgroupSubgroups,
        operations=frozenset(operations if vulkan >= (1, 1) else ()),
        stages=stages,
        size_is_exact=runs_its_size and bool(given.subgroupSize),
    )


def _stages(flags: list[str]) -> frozenset[str]:
    """vulkaninfo adds the ALL flags if any stage is set, so those say nothing."""
    return frozenset(stage for word, stage in STAGE_NAMES.items() if any(word in flag for flag in flags))
