"""Finds an element that a user names, such as `dst[3]`, among a plan's resources."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import as_bytes, fields
from shadergen.base.errors import ArgumentError, listed
from shadergen.verify.cases._plan import Plan, Slot

_STEP = re.compile(r"\.(\w+)|\[(-?\d+(?:,-?\d+)*)\]")


def element_named(plan: Plan, written: str) -> tuple[str, int]:
    """Gives a slot's name, and the offset of the element in it. One index alone counts through all axes."""
    text = "".join(written.split())
    for slot in sorted(plan.slots, key=lambda slot: -len(slot.name)):
        for name in (slot.name, *(slot.binding.aliases if slot.binding else ())):
            if text.startswith(name) and not _STEP.sub("", rest := text[len(name) :]):
                steps = _STEP.findall(rest)
                path = tuple(member for member, _ in steps if member)
                index = tuple(int(n) for _, numbers in steps if numbers for n in numbers.split(","))
                return slot.name, _offset(slot, path, index, written)
    outputs = [f"{slot.name}[0]" for slot in plan.slots if slot.role != "input"]
    raise ArgumentError(f"{written!r} is no element of this case's buffers", hint=f"name one such as {listed(outputs)}")


def _offset(slot: Slot, path: tuple[str, ...], index: tuple[int, ...], written: str) -> int:
    data = as_bytes(slot.initial)
    array: NDArray[Any] = data.view(slot.initial.dtype).reshape(slot.shape or 1)
    members = slot.layout or (slot.binding.members if slot.binding and path else ())
    for field in fields(members):
        if field.path in (path, (slot.name, *path)):
            array = np.atleast_1d(field.within(data.size).view(data))
            break
    else:
        if path:
            raise ArgumentError(f"{written!r}: {slot.name} has no member {'.'.join(path)}")
    if len(index) <= 1 and -array.size <= (flat := sum(index)) < array.size and (index or array.size == 1):
        index = tuple(map(int, np.unravel_index(flat % array.size, array.shape)))
    if len(index) != array.ndim or not all(-size <= n < size for n, size in zip(index, array.shape, strict=True)):
        raise ArgumentError(f"{written!r}: {'.'.join((slot.name, *path))} has the shape {list(array.shape)}")
    steps = (n % size * stride for n, size, stride in zip(index, array.shape, array.strides, strict=True))
    return array.ctypes.data - data.ctypes.data + sum(steps)
