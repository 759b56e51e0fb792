"""Executes SPIR-V at any subgroup size, and checks it as it runs. Other packages may use the names below.

`translate/` turns a module into bytecode. The interpreter in `native/` runs that and detects faults, and `wording/`
makes findings of them.
"""

from shadergen.emulator._dispatch import bytecode, emulate
from shadergen.emulator._errors import OverBudget, Unsupported
from shadergen.emulator._options import DEFAULT_STEPS, Deviation, EmulatorOptions, Footprint, Report, Robust, Visits
from shadergen.emulator._resources import ADDRESS_STEP, AddressMode, Descriptor, Dispatch, Resource, Sampler, Storage
from shadergen.emulator._watching import Watched
from shadergen.emulator.translate import require_support
from shadergen.emulator.wording import Step

__all__ = [
    "ADDRESS_STEP",
    "DEFAULT_STEPS",
    "AddressMode",
    "Descriptor",
    "Deviation",
    "Dispatch",
    "EmulatorOptions",
    "Footprint",
    "OverBudget",
    "Report",
    "Resource",
    "Robust",
    "Sampler",
    "Step",
    "Storage",
    "Unsupported",
    "Visits",
    "Watched",
    "bytecode",
    "emulate",
    "require_support",
]
