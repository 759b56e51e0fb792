"""A compute-only Vulkan driver that runs every dispatch in the emulator. Other packages may use the names below.

`_calls` turns Python functions into Vulkan commands, and each other file implements one group of them. The runtime
calls the driver directly (`_in_process`). Any other program loads it through Vulkan's loader and shim.c (`_hosted`).
"""

from typing import TYPE_CHECKING

from shadergen.base.lazy import on_first_use

if TYPE_CHECKING:
    from shadergen.driver._in_process import InProcess
    from shadergen.driver._journal import Blocked, Found, Journal, Printed, Problem, Ran, Settings
    from shadergen.driver._pose import Pose
    from shadergen.driver._saved import SavedDispatch, read_saved, saved_folder
    from shadergen.driver._shim import environment, missing_parts
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "Blocked",
    "Found",
    "InProcess",
    "Journal",
    "Pose",
    "Printed",
    "Problem",
    "Ran",
    "SavedDispatch",
    "Settings",
    "environment",
    "missing_parts",
    "read_saved",
    "saved_folder",
]
