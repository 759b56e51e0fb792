"""A thin Vulkan layer that runs the kernels of a manifest. docs/runtime.md is its manual."""

from shadergen.runtime._buffer import Buffer
from shadergen.runtime._device import Device
from shadergen.runtime._kernel import Kernel
from shadergen.runtime._library import Library, load
from shadergen.runtime._sequence import Sequence

__all__ = ["Buffer", "Device", "Kernel", "Library", "Sequence", "load"]
