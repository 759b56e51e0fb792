"""What the emulated device says of itself: a profile, less what the emulator and this driver lack."""

import os
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, replace

from shadergen.base.errors import ArgumentError, listed
from shadergen.manifest import VENDORS, Matrix
from shadergen.targets import (
    FEATURES,
    NEWEST_VULKAN,
    SUBGROUP_OPERATIONS,
    Subgroups,
    Target,
    is_core,
    read_whole_profile,
)

Shape = tuple[int, int, int]
DRIVER_NAME = "shadergen emulator"
HEAP_BYTES = 8 << 30
_WIDTHS, _USUAL_WIDTH = (4, 8, 16, 32, 64, 128), 32

_SHADER_EXTENSIONS = """
    AMD_gpu_shader_half_float AMD_gpu_shader_int16 EXT_scalar_block_layout EXT_shader_atomic_float
    EXT_shader_atomic_float2 EXT_shader_float8 EXT_subgroup_size_control KHR_16bit_storage KHR_8bit_storage
    KHR_buffer_device_address KHR_cooperative_matrix KHR_shader_atomic_int64 KHR_shader_bfloat16
    KHR_shader_float16_int8 KHR_shader_float_controls KHR_shader_float_controls2 KHR_shader_integer_dot_product
    KHR_shader_maximal_reconvergence KHR_shader_non_semantic_info KHR_shader_subgroup_extended_types
    KHR_shader_subgroup_rotate KHR_shader_subgroup_uniform_control_flow KHR_spirv_1_4
    KHR_storage_buffer_storage_class KHR_uniform_buffer_standard_layout KHR_variable_pointers
    KHR_vulkan_memory_model KHR_workgroup_memory_explicit_layout KHR_zero_initialize_workgroup_memory
    KHR_maintenance4 KHR_relaxed_block_layout VALVE_shader_mixed_float_dot_product
    AMD_shader_core_properties AMD_shader_core_properties2
"""
# These only add commands, so a built-in profile, which lists no such extension, gets them all.
_HOST_EXTENSIONS = """
    EXT_host_query_reset EXT_image_robustness EXT_pipeline_creation_cache_control EXT_pipeline_robustness
    EXT_robustness2 KHR_bind_memory2 KHR_copy_commands2 KHR_dedicated_allocation KHR_descriptor_update_template
    KHR_driver_properties KHR_format_feature_flags2 KHR_get_memory_requirements2 KHR_maintenance1 KHR_maintenance2
    KHR_maintenance3 KHR_push_descriptor KHR_sampler_mirror_clamp_to_edge KHR_synchronization2 KHR_timeline_semaphore
"""
# Features that belong to no extension's struct in `FEATURES`.
_OTHER_FEATURES = """
    shaderFloat64 shaderInt64 shaderInt16 shaderStorageImageExtendedFormats shaderStorageImageReadWithoutFormat
    shaderStorageImageWriteWithoutFormat subgroupBroadcastDynamicId
"""
# Our defaults lack its limits, so only a profile that lists it gets it. Vulkan 1.2 has its features without it.
_DESCRIPTOR_INDEXING = "VK_EXT_descriptor_indexing"
_HOST_FEATURES = {  # each with the version that requires it, if one does
    "robustBufferAccess": (1, 0), "timelineSemaphore": (1, 2), "hostQueryReset": (1, 2), "synchronization2": (1, 3),
    "robustImageAccess": (1, 3), "pipelineCreationCacheControl": (1, 3), "pipelineRobustness": None,
    "robustBufferAccess2": None, "robustImageAccess2": None, "samplerMirrorClampToEdge": None,
    "shaderUniformBufferArrayDynamicIndexing": None, "shaderSampledImageArrayDynamicIndexing": None,
    "shaderStorageBufferArrayDynamicIndexing": None, "shaderStorageImageArrayDynamicIndexing": None,
}  # fmt: skip
_LACKING = re.compile("CaptureReplay|MultiDevice|sparse|InputOutput|InputAttachment|RTZFloat64")
FLOAT_CONTROL = re.compile(r"shader(SignedZeroInfNan|Denorm|RoundingMode)")

_SHAPES: dict[int, list[Shape]] = {
    VENDORS["nvidia"]: [(16, 16, 16), (16, 8, 16), (16, 8, 8)],
    VENDORS["intel"]: [(8, 8, 16), (8, 16, 16)],
    VENDORS["apple"]: [(8, 8, 8)],
}
_INTEGRATED = {VENDORS[name] for name in ("apple", "arm", "broadcom", "imagination", "qualcomm", "samsung")}
_DRIVER_IDS = {
    VENDORS[name]: id for name, id in {"amd": 3, "nvidia": 4, "intel": 6, "qualcomm": 8, "arm": 9, "apple": 14}.items()
}
# For what a profile leaves out: the least that Vulkan guarantees.
_DEFAULTS: dict[str, Any] = {
    "maxImageDimension1D": 4096, "maxImageDimension2D": 4096, "maxImageDimension3D": 256, "maxImageArrayLayers": 256,
    "maxMemoryAllocationCount": 4096, "maxSamplerAllocationCount": 4000, "bufferImageGranularity": 1,
    "maxMemoryAllocationSize": 2**30, "maxPerSetDescriptors": 1024, "maxPushDescriptors": 32,
    "maxDescriptorSetSamplers": 96, "maxDescriptorSetUniformBuffers": 72, "maxDescriptorSetStorageBuffers": 24,
    "maxDescriptorSetSampledImages": 96, "maxDescriptorSetStorageImages": 24, "maxTexelBufferElements": 65536,
    "maxDescriptorSetUniformBuffersDynamic": 8, "maxDescriptorSetStorageBuffersDynamic": 4, "maxSamplerLodBias": 2,
    "minMemoryMapAlignment": 64, "minTexelBufferOffsetAlignment": 256, "minUniformBufferOffsetAlignment": 256,
    "minStorageBufferOffsetAlignment": 256, "nonCoherentAtomSize": 256, "optimalBufferCopyOffsetAlignment": 1,
    "optimalBufferCopyRowPitchAlignment": 1, "maxTimelineSemaphoreValueDifference": 2**31 - 1,
    "sampledImageColorSampleCounts": 1, "sampledImageIntegerSampleCounts": 1, "storageImageSampleCounts": 1,
    "robustStorageBufferAccessSizeAlignment": 4, "robustUniformBufferAccessSizeAlignment": 256,
    "maxComputeWorkgroupSubgroups": 256, "discreteQueuePriorities": 2, "maxSamplerAnisotropy": 1,
}  # fmt: skip
# A profile that names a vendor stands for a real GPU, which has more than that.
_VENDOR_DEFAULTS = {
    "maxImageDimension1D": 16384, "maxImageDimension2D": 16384, "maxImageDimension3D": 2048,
    "maxTexelBufferElements": 2**27, "maxImageArrayLayers": 2048,
    "maxMemoryAllocationCount": 2**20, "maxMemoryAllocationSize": 2**31, "minStorageBufferOffsetAlignment": 64,
}  # fmt: skip


class DeviceProperties:
    """`width` replaces the profile's usual subgroup size, and `shapes` the vendor's typical matrix shapes."""

    def __init__(self, profile: str, width: int = 0, shapes: Sequence[Shape] = ()) -> None:
        real, stated = read_whole_profile(profile)
        # The program may work in another folder.
        is_file = os.path.isfile(profile) or os.path.isfile(profile.rpartition("#")[0])
        self.reference = os.path.abspath(profile) if is_file else profile
        vulkan = min(real.vulkan, NEWEST_VULKAN)
        features = real.features | {"cooperativeMatrix"} if shapes else real.features
        self.extensions = _extensions(real, features)
        kept = _features(real, features, self.extensions)
        subgroups = _subgroups(real, width)
        matrices = _matrices(real.vendor, kept, shapes) if "cooperativeMatrix" in kept else []
        self.target = Target(
            f"{real.name} (emulated)", real.vendor, vulkan, kept, frozenset(self.extensions), real.limits, subgroups,
            frozenset(matrices), DRIVER_NAME,
        )  # fmt: skip
        self.matrices, self.width = matrices, subgroups.size
        self.is_integrated = "INTEGRATED" in str(stated.get("deviceType")) or real.vendor in _INTEGRATED
        self.values = self._values(dict(stated))
        self.hidden = sorted(real.extensions.difference(self.extensions)) + sorted(features - kept - stated.keys())
        if real.vulkan > vulkan:
            self.hidden.append("Vulkan {}.{}".format(*real.vulkan))

    def _values(self, stated: dict[str, Any]) -> dict[str, Any]:
        """By the names of the members of Vulkan's property structs."""
        target, subgroups, compute = self.target, self.target.subgroups, "VK_SHADER_STAGE_COMPUTE_BIT"
        operations = sum(1 << n for n, name in enumerate(SUBGROUP_OPERATIONS) if name.lower() in subgroups.operations)
        usual: dict[str, Any] = {"driverID": _DRIVER_IDS.get(target.vendor, 0), "deviceID": 1, "driverVersion": 1}
        usual |= _VENDOR_DEFAULTS if target.vendor else {}
        usual["maxBufferSize"] = stated.get("maxMemoryAllocationSize") or usual.get("maxMemoryAllocationSize", 2**30)
        for kind in ("storage", "uniform"):
            usual[f"{kind}TexelBufferOffsetAlignmentBytes"] = stated.get("minTexelBufferOffsetAlignment", 256)
        for kind in ("StorageBuffers", "UniformBuffers", "SampledImages", "StorageImages", "Samplers"):
            name = f"maxDescriptorSet{kind}"
            usual[name] = max(_DEFAULTS[name], getattr(target.limits, f"maxPerStageDescriptor{kind}"))
        return {
            **_DEFAULTS,
            **usual,
            **{name: value for name, value in stated.items() if not FLOAT_CONTROL.match(name)},
            **{name: True for name in target.features if FLOAT_CONTROL.match(name)},
            **asdict(target.limits),
            **dict.fromkeys(
                ("supportedStages", "subgroupSupportedStages", "cooperativeMatrixSupportedStages"), compute
            ),
            **dict.fromkeys(("supportedOperations", "subgroupSupportedOperations"), operations),
            **dict.fromkeys(("deviceUUID", "driverUUID", "pipelineCacheUUID"), tuple(DRIVER_NAME.encode())),
            "apiVersion": 1 << 22 | target.vulkan[1] << 12,
            "vendorID": target.vendor,
            "deviceName": target.name,
            "deviceType": 1 if self.is_integrated else 2,
            "driverName": DRIVER_NAME,
            "subgroupSize": subgroups.size,
            "minSubgroupSize": subgroups.sizes[0],
            "maxSubgroupSize": subgroups.sizes[-1],
            "requiredSubgroupSizeStages": compute if subgroups.can_require else 0,
            "timestampComputeAndGraphics": True,
            "timestampPeriod": 1,
        }

    def limit(self, name: str) -> int:
        return int(self.values[name])

    def hidden_in_words(self) -> str:
        """Names what a compute shader could have used, and counts the rest."""
        named = [name for name in self.hidden if FEATURES.get(name, (False,))[0] or name.startswith("Vulkan")]
        if rest := len(self.hidden) - len(named):
            named.append(f"{rest} {'more ' if named else ''}that compute shaders do not use")
        return listed(named, 40) or "nothing"


def _is_built_in_gpu(real: Target) -> bool:
    """Such a profile lists only what shaders need, so it gets all that the driver offers to hosts."""
    return real.stated is None and bool(real.vendor)


def _members(extension: str) -> set[str]:
    return {name for _, members in FEATURES.get(extension, (True, []))[1] for name in members.split()}


def _extensions(real: Target, features: frozenset[str]) -> list[str]:
    """A driver goes on listing the extensions that its version has taken in."""
    for_hosts = [f"VK_{name}" for name in _HOST_EXTENSIONS.split()]
    return [
        name
        for name in (*(f"VK_{name}" for name in _SHADER_EXTENSIONS.split()), *for_hosts)
        if name in real.extensions
        or is_core(name, real.vulkan)
        or _members(name) & features
        or (name in for_hosts and _is_built_in_gpu(real))
    ] + [_DESCRIPTOR_INDEXING] * (_DESCRIPTOR_INDEXING in real.extensions)


def _features(real: Target, features: frozenset[str], extensions: list[str]) -> frozenset[str]:
    known = {*_OTHER_FEATURES.split(), *_HOST_FEATURES}.union(*map(_members, [*extensions, _DESCRIPTOR_INDEXING]))
    kept = {name for name in features if (name in known or FLOAT_CONTROL.match(name)) and not _LACKING.search(name)}
    required = {name for name, since in _HOST_FEATURES.items() if since and since <= real.vulkan}
    return frozenset(kept.union(_HOST_FEATURES if _is_built_in_gpu(real) else required))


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
