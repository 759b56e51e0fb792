"""Reads and writes outside a buffer, an image or an array, and addresses that break their alignment."""

from shadergen.emulator._interface import UNBOUNDED, Fault
from shadergen.emulator.translate import AccessNote
from shadergen.emulator.wording._names import Names
from shadergen.findings import Finding


def _signed(word: int, bits: int = 32) -> int:
    return word - (word >> bits - 1 << bits)


def _counted(count: int, what: str) -> str:
    return f"{count} {what}{'s' * (count != 1)}"


def _out_of_bounds(names: Names, fault: Fault, verb: str, what: str, name: str) -> Finding:
    message = f"out of bounds: {names.who(fault.group, fault.lane)} {verb} {what}"
    return Finding("out_of_bounds", message, fault.site, names=(name,) if name else (), cause=verb)


def stray(names: Names, fault: Fault) -> Finding:
    note: AccessNote = names.program.notes[fault.position]
    region, offset = names.bound(fault.region).region, fault.values[0] | fault.values[1] << 32
    name = names.region(fault.region, fault.site) if fault.region else names.variable(note.variable)
    if not fault.region and not note.variable:
        what = f"the address {offset:#x}, which is in no buffer"
    elif region.count is not None and not names.bound(fault.region).resource:
        what = f"an element of {name} to which the host has bound nothing"
    else:
        what = _stray_element(names, fault, note, name or "a local variable")
    return _out_of_bounds(names, fault, note.verb, what, name)


def _stray_element(names: Names, fault: Fault, note: AccessNote, name: str) -> str:
    size, indices = names.size(fault.region), iter(map(_signed, fault.values[2:]))
    steps, limit, start, layout = [], "", 0, note.layout
    for is_member, number, length, stride in note.steps:
        steps.append((is_member, index := next(indices, 0) if number is None else number))
        if is_member and layout and layout.fields:
            start, layout = start + layout.fields[index].offset, layout.fields[index].layout
        elif not is_member and length != UNBOUNDED and (length or layout):
            count = length or max(size - start, 0) // (stride or 1)
            limit = limit or ("" if 0 <= index < count else _counted(count, "element"))
            layout = layout and layout.element
    if note.layout and note.steps and not note.what and all(step.length != UNBOUNDED for step in note.steps):
        return f"{names.spelled(name, fault.region, steps)}, which has {limit or f'{size} bytes'}"
    offset = _signed(fault.values[0] | fault.values[1] << 32, 64)
    if 0 <= offset < size and (limit or any(index < 0 for _, index in steps)):
        return f"byte {offset} of {name}, by an index outside its array" + f", which has {limit}" * bool(limit)
    return f"byte {offset} of {name}, which has {size} bytes"


def stray_texel(names: Names, fault: Fault) -> Finding:
    image, name = names.bound(fault.region).resource, names.region(fault.region)
    what = f"an element of {name} to which the host has bound nothing"
    if image and image.format:
        texel = ", ".join(str(_signed(word)) for word in fault.values[: len(image.extent)])
        level = f" of mip level {_signed(fault.values[3])}" * bool(fault.values[3])
        what = f"texel ({texel}){level} of {name}, which is {'x'.join(map(str, image.extent))}"
    return _out_of_bounds(names, fault, names.program.notes[fault.position].verb, what, name)


def stray_descriptor(names: Names, fault: Fault) -> Finding:
    region, name = names.bound(fault.region).region, names.region(fault.region)
    count = len(names.dispatch.bindings[region.slot][: region.count or None])
    what = f"{name}[{_signed(fault.values[0])}], which has {_counted(count, 'descriptor')}"
    return _out_of_bounds(names, fault, "uses", what, name)


def misaligned(names: Names, fault: Fault) -> Finding:
    note: AccessNote = names.program.notes[fault.position]
    what = f"the {'stride' if fault.detail else 'offset'} of {note.what or 'an address'}"
    name, (value, alignment) = names.region(fault.region, fault.site), fault.values[:2]
    message = (
        f"{what}{f' in {name}' * bool(name)} is {value} bytes, which is not a multiple of {alignment}, "
        f"in {names.who(fault.group, fault.lane)}"
    )
    return Finding("alignment", message, fault.site, names=(name,) if name else (), cause=what.replace(" ", "_"))
