"""Vulkan's declarations and tables, for the runtime, the emulated device and emitted code. They need no loader."""

import importlib.machinery
import importlib.util
import json
from functools import cache
from pathlib import Path
from typing import Any

NEWEST_VULKAN = (1, 3)  # all that the `vulkan` package declares

# By version or extension: whether the runtime enables it, and the sType and members of each of its feature structs.
FEATURES: dict[str, tuple[bool, list[tuple[int, str]]]] = json.loads(
    (Path(__file__).parent / "features.json").read_bytes()
)
# The next two are in the order of their flags' bits.
SUBGROUP_OPERATIONS = (
    "BASIC", "VOTE", "ARITHMETIC", "BALLOT", "SHUFFLE", "SHUFFLE_RELATIVE", "CLUSTERED", "QUAD", "PARTITIONED",
    "ROTATE", "ROTATE_CLUSTERED",
)  # fmt: skip
STAGES = (
    "VERTEX", "TESSELLATION_CONTROL", "TESSELLATION_EVALUATION", "GEOMETRY", "FRAGMENT", "COMPUTE", "TASK", "MESH",
    "RAYGEN", "ANY_HIT", "CLOSEST_HIT", "MISS", "INTERSECTION", "CALLABLE",
)  # fmt: skip
# The VkDescriptorType of each kind of binding.
DESCRIPTOR_TYPES = {
    "sampler": 0, "combined_image_sampler": 1, "sampled_image": 2, "storage_image": 3, "uniform_texel_buffer": 4,
    "storage_texel_buffer": 5, "uniform_buffer": 6, "storage_buffer": 7, "input_attachment": 10,
    "acceleration_structure": 1000150000,
}  # fmt: skip
COMPONENT_TYPES = dict(enumerate(["f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]))
COMPONENT_TYPES |= {1000141000: "bf16", 1000491002: "f8e4m3", 1000491003: "f8e5m2"}


@cache
def declarations() -> Any:
    """The `vulkan` package's cffi types. Importing the package itself would look for a loader."""
    package = importlib.util.find_spec("vulkan")
    spec = importlib.machinery.PathFinder.find_spec(
        "_vulkancache", package.submodule_search_locations if package else []
    )
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ffi
