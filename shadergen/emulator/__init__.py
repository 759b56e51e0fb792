"""Executes SPIR-V in NumPy at any subgroup width, and checks it as it runs. Other packages may use the names below.

A module is decoded (`_program`), lowered to Python closures (`_lowering` and `instructions/`), then executed
(`_machine`). Execution announces what it does (`_events`), and the files of `checkers/` listen.
"""

from shadergen.emulator._dispatch import DEFAULT_STEPS, EmulatorOptions, Report, emulate
from shadergen.emulator._errors import OverBudget, Unsupported
from shadergen.emulator._events import Robust
from shadergen.emulator._floats import Deviation
from shadergen.emulator._resources import ADDRESS_STEP, AddressMode, Descriptor, Dispatch, Resource, Sampler, Storage
from shadergen.emulator._support import require_support

__all__ = [
    "ADDRESS_STEP",
    "DEFAULT_STEPS",
    "AddressMode",
    "Descriptor",
    "Deviation",
    "Dispatch",
    "EmulatorOptions",
    "OverBudget",
    "Report",
    "Resource",
    "Robust",
    "Sampler",
    "Storage",
    "Unsupported",
    "emulate",
    "require_support",
]
