"""Each checker listens to execution, and reports one kind of fault."""

from shadergen.emulator._events import Listener, Robust
from shadergen.emulator._lowering import Lowering
from shadergen.emulator._machine import Record
from shadergen.emulator._variables import Variables
from shadergen.emulator.checkers._alignment import Alignment
from shadergen.emulator.checkers._barriers import Barriers
from shadergen.emulator.checkers._bounds import Bounds
from shadergen.emulator.checkers._printf import Printer
from shadergen.emulator.checkers._races import Races
from shadergen.emulator.checkers._undefined import Undefined


def all_checkers(low: Lowering, variables: Variables, record: Record, robust: Robust) -> list[Listener]:
    return [
        Bounds(record.faults, robust),
        Alignment(record.faults),
        Barriers(record.faults),
        Undefined(record, variables.allocations),
        Races(record.faults, low.program.first_guesses, "VulkanMemoryModel" in low.module.capabilities),
        Printer(record.printed),
    ]
