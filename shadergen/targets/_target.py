"""What a device can do. A live device and a profile file are both reduced to this."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from shadergen.manifest import Matrix

_PROMOTED: dict[str, list[int]] = json.loads(Path(__file__).with_name("promoted.json").read_bytes())

# What each version requires of every device, as far as shaders can tell.
_REQUIRED_FEATURES = {
    (1, 1): "multiview",
    (1, 2): "uniformBufferStandardLayout shaderSubgroupExtendedTypes",
    (1, 3): """vulkanMemoryModel vulkanMemoryModelDeviceScope bufferDeviceAddress maintenance4
        shaderIntegerDotProduct subgroupSizeControl computeFullSubgroups shaderDemoteToHelperInvocation
        shaderZeroInitializeWorkgroupMemory""",
}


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


class Subgroups(msgspec.Struct, frozen=True):
    size: int = 0  # the default; 0 if unknown
    sizes: tuple[int, ...] = ()  # every width that the device may run
    fixed: bool = False
    can_require: bool = False
    most: int = 0  # maxComputeWorkgroupSubgroups; 0 if unknown
    operations: frozenset[str] = frozenset()
    misreported: dict[int, int] = {}  # the lanes that a probe counted, where that is not the width

    def __str__(self) -> str:
        sizes = " or ".join(map(str, self.sizes))
        if self.fixed:
            return f"is fixed at {sizes}"
        if self.can_require:
            return f"offers {sizes}"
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
    return Target(
        name, given.vendorID, vulkan, present, frozenset(extensions), limits, _subgroups(given, vulkan, present)
    )


def _subgroups(given: _Properties, vulkan: tuple[int, int], features: frozenset[str]) -> Subgroups:
    low, high = given.minSubgroupSize, given.maxSubgroupSize
    # A profile with no vendor is a floor: its subgroupSize means "at least".
    if not (low and high) and given.vendorID and "subgroupSizeControl" not in features:
        low = high = given.subgroupSize
    sizes = tuple(size for size in (1, 2, 4, 8, 16, 32, 64, 128) if low <= size <= high)
    operations = {name.removeprefix("VK_SUBGROUP_FEATURE_") for name in given.subgroupSupportedOperations}
    operations = {name.partition("_BIT")[0].lower() for name in operations} | {"basic"}
    supported = vulkan >= (1, 1) and _includes_compute(given.subgroupSupportedStages)
    controlled = {"subgroupSizeControl", "computeFullSubgroups"} <= features
    return Subgroups(
        size=given.subgroupSize or high,
        sizes=sizes,
        fixed=len(sizes) == 1,
        can_require=controlled and bool(sizes) and _includes_compute(given.requiredSubgroupSizeStages),
        most=given.maxComputeWorkgroupSubgroups,
        operations=frozenset(operations if supported else ()),
    )


def _includes_compute(stages: list[str]) -> bool:
    return any("COMPUTE" in stage for stage in stages)
