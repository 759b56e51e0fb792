"""Finds reads and writes outside a buffer, an image or an array."""

from shadergen.emulator._events import Fault, Faults, Listener, Robust
from shadergen.emulator._lanes import Mask
from shadergen.emulator._pointers import Allocation, Pointer
from shadergen.emulator._values import Array, Value, signed


class Bounds(Listener):
    def __init__(self, faults: Faults, robust: Robust) -> None:
        self._faults, self._robust = faults, robust
        self._seen: set[tuple[int, str]] = set()

    def _is_new(self, site: int, name: str) -> bool:
        is_new = (site, name) not in self._seen
        self._seen.add((site, name))
        return is_new

    def _report(self, site: int, mask: Mask, lane: int, verb: str, what: str, name: str = "") -> None:
        message = f"out of bounds: {mask.batch.who(lane)} {verb} {what}"
        self._faults.add(Fault("out_of_bounds", message, site, names=(name,) if name else (), cause=verb))

    def stray(self, site: int, mask: Mask, verb: str, pointer: Pointer, lanes: Array) -> None:
        allocation = pointer.allocation
        if allocation.kind == "image":  # `stray_texel` has been told
            return
        is_robust = self._robust.reads if verb == "reads" else self._robust.writes
        is_excused = is_robust and allocation.kind == "buffer" and allocation.layout
        if not is_excused and self._is_new(site, allocation.name):
            lane = mask.first(lanes)
            self._report(site, mask, lane, verb, _stray_place(pointer, mask, lane), allocation.name)

    def stray_texel(self, site: int, mask: Mask, verb: str, image: Allocation, position: Value, lanes: Array) -> None:
        if image.resource and not self._robust.images and self._is_new(site, image.name):
            lane, extent = mask.first(lanes), image.resource.extent
            numbers = [int(mask.batch.at(signed(coordinate), lane)) for coordinate in position]
            level = "".join(f" of mip level {level}" for level in numbers[len(extent) :] if level)
            texel, size = ", ".join(map(str, numbers[: len(extent)])), "x".join(map(str, extent))
            self._report(site, mask, lane, verb, f"texel ({texel}){level} of {image.name}, which is {size}", image.name)

    def stray_address(self, site: int, mask: Mask, verb: str, addresses: Array) -> None:
        lane = int(mask.lanes[0])
        address = int(mask.batch.at(addresses, lane)) % 2**64
        self._report(site, mask, lane, verb, f"the address {address:#x}, which is in no buffer")


def _stray_place(pointer: Pointer, mask: Mask, lane: int) -> str:
    allocation, steps, limit = pointer.allocation, [], ""
    name, size = allocation.name or "a local variable", allocation.end - allocation.start
    if not allocation.layout or not pointer.trail:
        return f"byte {int(mask.batch.at(pointer.offsets, lane)) - allocation.start} of {name}, which has {size} bytes"
    layout, start = allocation.layout, 0
    for level, index in pointer.indices():
        number = int(mask.batch.at(signed(index), lane))
        steps.append((level.is_member, number))
        if level.is_member:
            start, layout = start + layout.members[number][0], layout.members[number][1]
        elif layout.element:
            count = level.length or max(size - start, 0) // level.stride
            limit = limit or ("" if 0 <= number < count else f"{count} element{'s' * (count != 1)}")
            layout = layout.element
    return f"{'' if allocation.name else name}{allocation.spell(steps)}, which has {limit or f'{size} bytes'}"
