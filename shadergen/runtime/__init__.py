"""A thin Vulkan layer that runs the kernels of a manifest. docs/runtime.md is its manual.

`__all__` lists the public API. The other names are for shadergen's own packages.
"""

from shadergen.runtime._buffer import Buffer, whole_words as whole_words
from shadergen.runtime._choice import DeviceChoice as DeviceChoice
from shadergen.runtime._device import Device, is_software as is_software, target_of as target_of
from shadergen.runtime._image import Image
from shadergen.runtime._kernel import Kernel, launch as launch, range_limit as range_limit
from shadergen.runtime._library import Library, chosen_variant as chosen_variant, load
from shadergen.runtime._memory import CannotHold as CannotHold
from shadergen.runtime._pipeline import pinned_width as pinned_width
from shadergen.runtime._sequence import Sequence
from shadergen.runtime._statistics import compile_only as compile_only, compiler_target as compiler_target
from shadergen.runtime._survey import inspect_device as inspect_device, system_devices as system_devices
from shadergen.runtime._vulkan import EMULATED as EMULATED

__all__ = ["Buffer", "Device", "Image", "Kernel", "Library", "Sequence", "load"]
