"""Takes a module through the steps of translation."""

import gc
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from shadergen.emulator._errors import Unsupported
from shadergen.emulator._interface import OLD_MEMORY_MODEL
from shadergen.emulator._options import Deviation
from shadergen.emulator.translate._assembling import assemble
from shadergen.emulator.translate._flow import Call
from shadergen.emulator.translate._passes import carry_out_of_loops, drop_unused, untangle_moves
from shadergen.emulator.translate._polling import settle_atomics
from shadergen.emulator.translate._program import Program
from shadergen.emulator.translate._rejoining import find_rejoins
from shadergen.emulator.translate._source import decoded
from shadergen.emulator.translate._support import check_support
from shadergen.emulator.translate._translator import Settings, Translator
from shadergen.emulator.translate.instructions._variables import start_variables
from shadergen.spirv import SpirvError

_FLOAT_BITS = (16, 32, 64)
_OF_A_WORKGROUP = "barrier", "atomic", "matrix"  # how the names of such instructions start


@contextmanager
def _refusing_malformed() -> Iterator[None]:
    """Translation trusts a module to be valid. The interpreter trusts only the bytecode."""
    try:
        yield
    except RecursionError:
        raise Unsupported("its types, constants or calls are nested deeper than the emulator's limit") from None
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, AssertionError, struct.error) as error:
        raise SpirvError(f"malformed SPIR-V: {type(error).__name__}: {error}") from error


@contextmanager
def _without_collection() -> Iterator[None]:
    """A graph is many small objects that all live to the end. Searching them for garbage takes a fifth longer."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def require_support(spirv: bytes) -> None:
    """Raises Unsupported, naming the first thing that the emulator lacks."""
    with _refusing_malformed():
        check_support(decoded(spirv))


def _set_denormal_rules(t: Translator) -> None:
    program, is_asked = t.program, Deviation.DENORMALS in t.settings.deviations
    for bits in _FLOAT_BITS:
        if t.asks_for("DenormFlushToZero", bits):
            program.flushed |= bits // 8
        elif is_asked and not t.asks_for("DenormPreserve", bits):
            program.flushed |= bits // 8
            program.watched |= bits // 8 * t.settings.traces_deviations


@lru_cache(maxsize=256)
@_without_collection()
def translated(spirv: bytes, settings: Settings) -> Program:
    require_support(spirv)
    with _refusing_malformed():
        t = Translator(decoded(spirv), settings)
        graph, program = t.graph, t.program
        _set_denormal_rules(t)
        start_variables(t)
        Call(t, t.source.functions[t.entry], ()).translate()
        settle_atomics(graph, program, drop_unused(graph))
        carry_out_of_loops(graph)
        find_rejoins(graph)
        untangle_moves(graph)
        assemble(graph, program, t.run_registers)
    if t.module.by_op.starts_of("OpTypeFloat"):
        program.sensitive[Deviation.DENORMALS] = 0
    program.uses = t.synchronization.uses | OLD_MEMORY_MODEL * (not t.source.has_vulkan_model)
    program.has_atomics = t.synchronization.has_atomics
    program.reverses = Deviation.ORDER in settings.deviations
    program.may_batch = not any(region.kind == "shared" for region in program.regions) and not any(
        op.name.startswith(_OF_A_WORKGROUP) for block in graph.blocks for op in block.ops
    )
    return program
