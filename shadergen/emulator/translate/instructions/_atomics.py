"""Atomics. What depends on the use of their results is settled later, in `_polling`."""

from shadergen.emulator._errors import unsupported
from shadergen.emulator._interface import (
    ATOMIC_READ,
    ATOMIC_WRITE,
    COMPARES,
    DEVICE,
    LOADS,
    NARROW_READ,
    NARROW_WRITE,
    STORES,
    UPDATES,
    WORKGROUP,
    Combiner,
)
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._program import Region
from shadergen.emulator.translate._synchronization import SCOPES, semantics_of
from shadergen.emulator.translate._translator import Translator, translates
from shadergen.emulator.translate.instructions._access import MemoryOperands, access, pointer
from shadergen.spirv import Instruction

_COMBINERS = {
    **dict.fromkeys(("IAdd", "ISub", "IIncrement", "IDecrement"), Combiner.ADD),
    **dict.fromkeys(("Load", "Store", "Exchange", "CompareExchange"), Combiner.REPLACE),
    **{name: Combiner[name.upper()] for name in ("UMin", "UMax", "SMin", "SMax", "And", "Or", "Xor")},
    **{f"{name}EXT": Combiner[name.upper()] for name in ("FAdd", "FMin", "FMax")},
}
_FORMS = {"Load": LOADS, "Store": STORES, "CompareExchange": COMPARES}


def _operands(t: Translator, i: Instruction, name: str, bits: int) -> Words:
    if name == "CompareExchange":
        return t.words(i.args[4]) + t.words(i.args[5])
    if name == "Load":
        return ()
    value = t.ints(i.args[3])[0] if i.args[3:] else t.integer(1, bits)
    return (-value if name in ("ISub", "IDecrement") else value).words


@translates(*(f"OpAtomic{name}" for name in _COMBINERS))
def _atomic(t: Translator, i: Instruction) -> Words:
    name, p = i.op.removeprefix("OpAtomic"), pointer(t, i.args[0])
    if p.layout.element or p.layout.fields is not None or not isinstance(p.target, Region):
        raise unsupported("atomics on vectors, or on an invocation's own variables")
    form, count, is_shared = _FORMS.get(name, UPDATES), p.layout.registers, p.target.kind == "shared"
    scope, semantics = SCOPES[t.constant(i.args[1])], semantics_of(t.constant(i.args[2]))
    is_narrow, stated = scope < (WORKGROUP if is_shared else DEVICE), MemoryOperands(scope=scope)
    reading, writing = (NARROW_READ, NARROW_WRITE) if is_narrow else (ATOMIC_READ, ATOMIC_WRITE)
    kind, verb = (reading, "reads") if form == LOADS else (writing, "updates")
    address, first, note = access(t, p, kind, stated, verb)
    unequal = semantics_of(t.constant(i.args[3])) if form == COMPARES else 0
    second = access(t, p, reading, stated, "reads").literals if form == COMPARES else []
    values = _operands(t, i, name, 8 * p.layout.extent)
    if len(values) != count * {LOADS: 0, COMPARES: 2}.get(form, 1):
        raise ValueError("an atomic's value does not have its pointer's type")
    t.synchronization.note(scope, semantics | unequal)
    t.synchronization.has_atomics = True
    t.synchronization.has_device_atomics |= not is_shared
    literals = [form, _COMBINERS[name], semantics, unequal, False, False, len(first), *first, *second]
    return t.graph.effect("atomic", count, address + values, literals, note).results
