"""Which of a GPU's extensions and features the emulated device offers.

It offers all but those that would steer a program into compute features that we lack. So what only concerns
graphics is offered, and fails by name when it is used.
"""

import re
from collections.abc import Collection, Set

from shadergen.driver._registry import REGISTRY, versions_up_to
from shadergen.targets import FEATURES, is_core

# Of the extensions that change what a compute shader may hold, those that the emulator implements.
_EMULATED = """
    AMD_gpu_shader_half_float AMD_gpu_shader_int16 EXT_scalar_block_layout EXT_shader_atomic_float
    EXT_shader_atomic_float2 EXT_shader_float8 EXT_subgroup_size_control KHR_16bit_storage KHR_8bit_storage
    KHR_buffer_device_address KHR_cooperative_matrix KHR_shader_atomic_int64 KHR_shader_bfloat16
    KHR_shader_float16_int8 KHR_shader_float_controls KHR_shader_float_controls2 KHR_shader_integer_dot_product
    KHR_shader_maximal_reconvergence KHR_shader_non_semantic_info KHR_shader_subgroup_extended_types
    KHR_shader_subgroup_rotate KHR_shader_subgroup_uniform_control_flow KHR_spirv_1_4
    KHR_storage_buffer_storage_class KHR_uniform_buffer_standard_layout KHR_variable_pointers
    KHR_vulkan_memory_model KHR_workgroup_memory_explicit_layout KHR_zero_initialize_workgroup_memory
    KHR_maintenance4 VALVE_shader_mixed_float_dot_product KHR_shader_expect_assume KHR_shader_fma
    KHR_shader_quad_control KHR_shader_relaxed_extended_instruction EXT_shader_replicated_composites
    KHR_driver_properties KHR_format_feature_flags2 EXT_pipeline_robustness
"""
_SHADER_EXTENSIONS = [f"VK_{name}" for name in _EMULATED.split()]
# Other ways to bind, dispatch, copy and sample; other kinds of queue; and what particular vendors' shaders can do.
_LACKING_EXTENSIONS = re.compile(
    "descriptor_buffer|descriptor_heap|EXT_buffer_device_address|push_constant_bank|shader_object|pipeline_binary"
    "|module_identifier|generated_commands|conditional_rendering|copy_memory_indirect|decompression|host_image_copy"
    "|device_address_commands|external_memory_host|_placed|sparse|drm_format|sliced_view|2d_view_of_3d|border_color"
    "|filter_minmax|filter_cubic|KHR_sampler_ycbcr|performance_query|video|optical_flow|acceleration_structure|ray_"
    "|tensor|data_graph|cuda|external_compute|NVX_binary|NVX_image|NV_cooperative|raw_access|load_store_lod"
    "|shader_derivatives|shader_abort|split_barrier|constant_data|extended_flags|buffer_marker|glsl_shader|QCOM"
)
_LACKING_FEATURES = re.compile(
    "CaptureReplay|MultiDevice|^sparse|Residency|protectedMemory|nullDescriptor|FilterMinmax|YcbcrConversion|RTZFloat64"
)
FLOAT_CONTROL = re.compile(r"shader(SignedZeroInfNan|Denorm|RoundingMode)")  # properties that serve as features
INSTANCE_EXTENSIONS = [
    f"VK_{name}"
    for name in (
        "KHR_get_physical_device_properties2", "KHR_device_group_creation", "KHR_external_fence_capabilities",
        "KHR_external_memory_capabilities", "KHR_external_semaphore_capabilities", "EXT_debug_utils", "KHR_surface",
        "KHR_get_surface_capabilities2", "EXT_swapchain_colorspace", "EXT_headless_surface", "KHR_wayland_surface",
        "KHR_xcb_surface", "KHR_xlib_surface",
    )
]  # fmt: skip


def members(providers: Collection[str]) -> set[str]:
    """The features that these extensions and versions have flags for."""
    structs = (struct for struct in REGISTRY.features.values() if any(p in providers for p in struct.providers))
    return {name for struct in structs for name in struct.members.split()}


def offered_extensions(own: Set[str], features: Set[str], vulkan: tuple[int, int]) -> list[str]:
    """A driver goes on listing those that its version has taken in, and a feature implies its extension."""
    implied = {name for name in _SHADER_EXTENSIONS if not features.isdisjoint(members([name]))}
    of_device = [name for name, extension in REGISTRY.extensions.items() if extension.is_of_device]
    offered = {name for name in of_device if (name in own or name in implied or is_core(name, vulkan))}
    offered = {name for name in offered if not _is_lacking(name)}
    hidden = {name for name in of_device if _is_lacking(name)}
    while needy := {name for name in offered if all(not hidden.isdisjoint(way) for way in _ways(name, vulkan))}:
        offered, hidden = offered - needy, hidden | needy
    return sorted(offered)


def _is_lacking(name: str) -> bool:
    is_for_shaders = FEATURES.get(name, (False,))[0]
    return bool(_LACKING_EXTENSIONS.search(name)) or (is_for_shaders and name not in _SHADER_EXTENSIONS)


def _ways(name: str, vulkan: tuple[int, int]) -> list[list[str]]:
    """The sets of extensions of which it needs one, at this version."""
    later = REGISTRY.versions.keys() - versions_up_to(vulkan)
    return [way for way in REGISTRY.extensions[name].needs if later.isdisjoint(way)] or [[]]


def offered_features(own: Set[str], extensions: list[str], vulkan: tuple[int, int]) -> frozenset[str]:
    """With those that the version and the extensions require. Those of shaders go by the profile alone."""
    versions = versions_up_to(vulkan)
    required = {name for version in versions for name in REGISTRY.versions.get(version, "robustBufferAccess").split()}
    for_hosts = (name for name in extensions if name not in FEATURES or name == "VK_EXT_pipeline_robustness")
    required.update(feature for name in for_hosts for feature in REGISTRY.extensions[name].features.split())
    possible = members({*versions, *extensions, *INSTANCE_EXTENSIONS})
    kept = (name for name in own | required if name in possible or FLOAT_CONTROL.match(name))
    return frozenset(name for name in kept if not _LACKING_FEATURES.search(name))


def is_for_compute(hidden: str) -> bool:
    """Whether a compute shader could have used an extension or a feature."""
    return hidden.startswith("Vulkan") or FEATURES.get(hidden, (False,))[0]
