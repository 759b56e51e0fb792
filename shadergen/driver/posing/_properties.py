"""A profile as the emulated device has it: its limits and other properties, its queues, subgroups and matrices."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import tomli
from msgspec.structs import asdict, replace

from shadergen.base.errors import ArgumentError, listed
from shadergen.driver._registry import REGISTRY, versions_up_to
from shadergen.driver.posing._offer import (
    FLOAT_CONTROL,
    INSTANCE_EXTENSIONS,
    is_for_compute,
    members,
    offered_extensions,
    offered_features,
)
from shadergen.manifest import VENDORS, Matrix
from shadergen.targets import (
    NEWEST_VULKAN,
    STAGE_NAMES,
    STAGES,
    SUBGROUP_OPERATIONS,
    Subgroups,
    Target,
    read_whole_profile,
)

Shape = tuple[int, int, int]
DRIVER_NAME = "shadergen emulator"
_WIDTHS, _USUAL_WIDTH = (4, 8, 16, 32, 64, 128), 32
_SHAPES: dict[int, list[Shape]] = {
    VENDORS["nvidia"]: [(16, 16, 16), (16, 8, 16), (16, 8, 8)],
    VENDORS["intel"]: [(8, 8, 16), (8, 16, 16)],
    VENDORS["apple"]: [(8, 8, 8)],
}
_INTEGRATED = {VENDORS[name] for name in ("apple", "arm", "broadcom", "imagination", "qualcomm", "samsung")}
_QUEUE_USES = ("GRAPHICS", "COMPUTE", "TRANSFER")  # in the order of their flags' bits


class QueueFamily(NamedTuple):
    flags: int
    queue_count: int


@cache
def _defaults() -> dict[str, Any]:
    return tomli.loads(Path(__file__).with_name("defaults.toml").read_text(encoding="utf-8"))


class DeviceProperties:
    """`width` replaces the profile's usual subgroup size, and `shapes` the vendor's typical matrix shapes."""

    def __init__(self, profile: str, width: int = 0, shapes: Sequence[Shape] = ()) -> None:
        real, stated, families = read_whole_profile(profile)
        self.label = os.path.basename(profile).replace(".json", "")
        vulkan, tables = min(real.vulkan, NEWEST_VULKAN), _default_tables(real)
        features = real.features.union(["cooperativeMatrix"] * bool(shapes), *_names(tables, "features"))
        extensions = real.extensions.union(f"VK_{name}" for names in _names(tables, "extensions") for name in names)
        self.extensions = offered_extensions(extensions, features, vulkan)
        self.providers = {*versions_up_to(vulkan), *self.extensions, *INSTANCE_EXTENSIONS}
        kept, subgroups = offered_features(features, self.extensions, vulkan), _subgroups(real, width)
        self.matrices = _matrices(real.vendor, kept, shapes) if "cooperativeMatrix" in kept else []
        self.target = Target(
            f"{real.name} (emulated)", real.vendor, vulkan, kept, frozenset(self.extensions), real.limits, subgroups,
            frozenset(self.matrices), DRIVER_NAME,
        )  # fmt: skip
        # What a shader may count on: the GPU itself, whatever we hide of it.
        self.whole = replace(
            self.target,
            vulkan=real.vulkan,
            features=features | kept,
            extensions=extensions | self.target.extensions,
            subgroups=replace(subgroups, operations=real.subgroups.operations),
        )
        self.width = subgroups.size
        self.is_integrated = "INTEGRATED" in str(stated.get("deviceType")) or real.vendor in _INTEGRATED
        self.queue_families = _queue_families(families, real.vendor)
        self.values = self._values({name: value for table in tables for name, value in table.items()}, stated)
        flags = members([*REGISTRY.extensions, *REGISTRY.versions])
        self.hidden = sorted(extensions - self.providers) + sorted((features - kept) & flags)
        if real.vulkan > vulkan:
            self.hidden.append("Vulkan {}.{}".format(*real.vulkan))

    def _values(self, defaults: dict[str, Any], stated: Mapping[str, Any]) -> dict[str, Any]:
        """By the names of the members of Vulkan's property structs."""
        target = self.target
        given = {name: value for name, value in stated.items() if not FLOAT_CONTROL.match(name)}
        given |= {name: True for name in target.features if FLOAT_CONTROL.match(name)} | asdict(target.limits)
        return {
            **_with_followers(defaults, given),
            **_of_subgroups(target.subgroups),
            **dict.fromkeys(("deviceUUID", "driverUUID", "pipelineCacheUUID"), tuple(DRIVER_NAME.encode())),
            "apiVersion": 1 << 22 | target.vulkan[1] << 12,
            "vendorID": target.vendor,
            "deviceName": target.name,
            "deviceType": 1 if self.is_integrated else 2,
            "driverName": DRIVER_NAME,
            "timestampComputeAndGraphics": True,
            "timestampPeriod": 1,
        }

    def limit(self, name: str) -> int:
        return int(self.values[name])

    def hidden_in_words(self) -> str:
        """Names what a compute shader could have used, and counts the rest."""
        named = list(filter(is_for_compute, self.hidden))
        if rest := len(self.hidden) - len(named):
            named.append(f"{rest} {'more ' if named else ''}that compute shaders do not use")
        return listed(named, 40) or "nothing"


def _default_tables(real: Target) -> list[dict[str, Any]]:
    defaults, vendor = _defaults(), next((name for name, id in VENDORS.items() if id == real.vendor), "")
    tables = [defaults["least"], *([defaults["gpu"], defaults["drivers"].get(vendor, {})] if real.vendor else [])]
    is_built_in_gpu = real.stated is None and real.vendor
    return [*tables, defaults["built-in"], defaults["built-in"].get(vendor, {})] if is_built_in_gpu else tables


def _names(tables: list[dict[str, Any]], key: str) -> list[list[str]]:
    return [table.get(key, "").split() for table in tables]


def _with_followers(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Some limits must be at least what another is."""
    values = defaults | given

    def follow(name: str, leader: str) -> None:
        if name not in given:
            values[name] = max(int(values.get(name, 0)), int(values[leader]))

    follow("maxBufferSize", "maxMemoryAllocationSize")
    for kind in ("storage", "uniform"):
        follow(f"{kind}TexelBufferOffsetAlignmentBytes", "minTexelBufferOffsetAlignment")
    for kind in ("StorageBuffers", "UniformBuffers", "SampledImages", "StorageImages", "Samplers"):
        follow(f"maxDescriptorSet{kind}", f"maxPerStageDescriptor{kind}")
    for name in [name for name in values if "UpdateAfterBind" not in name]:
        for start in ("maxPerStageDescriptor", "maxDescriptorSet"):
            if name.startswith(start):
                follow(name.replace(start, f"{start}UpdateAfterBind"), name)
    follow("maxPerStageUpdateAfterBindResources", "maxPerStageResources")
    return values


def _of_subgroups(subgroups: Subgroups) -> dict[str, int]:
    operations = sum(1 << n for n, name in enumerate(SUBGROUP_OPERATIONS) if name.lower() in subgroups.operations)
    compute = 1 << STAGES.index("COMPUTE")
    stages = compute | sum(1 << n for n, name in enumerate(STAGES) if STAGE_NAMES[name] in subgroups.stages)
    return {
        **dict.fromkeys(("supportedStages", "subgroupSupportedStages"), stages),
        **dict.fromkeys(("supportedOperations", "subgroupSupportedOperations"), operations),
        "cooperativeMatrixSupportedStages": compute,
        "subgroupSize": subgroups.size,
        "minSubgroupSize": subgroups.sizes[0],
        "maxSubgroupSize": subgroups.sizes[-1],
        "requiredSubgroupSizeStages": compute if subgroups.can_require else 0,
    }


def _queue_families(stated: Sequence[Mapping[str, Any]], vendor: int) -> list[QueueFamily]:
    """Those of a device's report, less any for video. Otherwise a discrete GPU has the usual three."""
    families = []
    for family in stated:
        names, count = str(family.get("queueFlags")), str(family.get("queueCount"))
        flags = sum(1 << n for n, use in enumerate(_QUEUE_USES) if use in names)
        if flags and not (flags == 0b100 and ("VIDEO" in names or "OPTICAL" in names)):
            families.append(QueueFamily(flags | 0b100, int(count) if count.isdecimal() else 1))
    if any(family.flags & 0b010 for family in families):
        return families
    usual = [QueueFamily(0b111, 4), QueueFamily(0b110, 4), QueueFamily(0b100, 2)]
    return usual if vendor and vendor not in _INTEGRATED else usual[:1]


def _subgroups(real: Target, width: int) -> Subgroups:
    """A profile with no vendor is a floor, which any width from its own upward satisfies."""
    own = real.subgroups
    sizes = tuple(size for size in own.sizes if size in _WIDTHS)
    allowed = sizes or tuple(size for size in _WIDTHS if size >= own.size)
    if width and width not in allowed:
        raise ArgumentError(f"{real.name} has no subgroup size {width}", hint=f"it has {listed(allowed)}")
    size = width or (own.size if own.size in sizes else sizes[-1] if sizes else max(own.size, _USUAL_WIDTH))
    sizes = sizes or (size,)
    operations = own.operations - {"partitioned"}
    return replace(own, size=size, sizes=sizes, fixed=len(sizes) == 1, operations=operations, size_is_exact=True)


def _matrices(vendor: int, features: frozenset[str], given: Sequence[Shape]) -> list[Matrix]:
    """Most vendors take twice the depth in 8-bit integers."""
    floats, integers = [("f16", "f16"), ("f16", "f32")], [("i8", "i32"), ("u8", "u32")]
    if "shaderBFloat16CooperativeMatrix" in features:
        floats.append(("bf16", "f32"))
    shapes = given or _SHAPES.get(vendor, [(16, 16, 16)])
    deeper = 2 if vendor in _SHAPES and not given else 1
    matrices = [Matrix(m, n, k, a, a, c, c) for m, n, k in shapes for a, c in floats]
    return matrices + [Matrix(m, n, k * deeper, a, a, c, c) for m, n, k in shapes for a, c in integers]
