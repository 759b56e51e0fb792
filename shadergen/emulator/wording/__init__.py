"""Makes findings of the interpreter's faults: decides how grave each is, and says it in the shader's own names."""

from shadergen.emulator.wording._findings import actual_deviations, findings_of
from shadergen.emulator.wording._names import Names
from shadergen.emulator.wording._notes import Noted, Step, folded, noted_in
from shadergen.emulator.wording._printf import printed_lines

__all__ = ["Names", "Noted", "Step", "actual_deviations", "findings_of", "folded", "noted_in", "printed_lines"]
