"""A Vulkan driver that runs every dispatch in the emulator. Other packages may use the names below.

`commands/` implements Vulkan's commands, `posing/` decides what the device offers, and `hazards/` finds missing
barriers. The runtime calls the commands directly (`_in_process`). Any other program reaches them through `hosting/`.
"""

from shadergen.driver._catalog import Catalog
from shadergen.driver._in_process import InProcess
from shadergen.driver._journal import Found, Shader
from shadergen.driver._settings import Settings
from shadergen.driver.hosting import ProgramRecord, Progress, run_program
from shadergen.driver.posing import DeviceProperties

__all__ = [
    "Catalog",
    "DeviceProperties",
    "Found",
    "InProcess",
    "ProgramRecord",
    "Progress",
    "Settings",
    "Shader",
    "run_program",
]
