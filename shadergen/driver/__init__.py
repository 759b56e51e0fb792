"""A compute-only Vulkan driver that runs every dispatch in the emulator. Other packages may use the names below.

`_calls` turns Python functions into Vulkan commands, and each other file implements one group of them. The runtime
calls the driver directly (`_in_process`). Any other program loads it through Vulkan's loader and shim.c (`_hosted`),
and `_program` runs such a program and reads what the driver found.
"""

from shadergen.driver._in_process import InProcess
from shadergen.driver._journal import Settings
from shadergen.driver._program import ProgramRecord, run_program
from shadergen.driver._properties import DeviceProperties
from shadergen.driver._shim import missing_parts

__all__ = ["DeviceProperties", "InProcess", "ProgramRecord", "Settings", "missing_parts", "run_program"]
