"""Undefined values that pick an address or a branch, or that stay in an output.

A finding stands where the value was born. Its other place is where the value does harm.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from shadergen import findings
from shadergen.emulator._interface import (
    CAUSES,
    IS_BLANK,
    LANE_INACTIVE,
    LANE_OUTSIDE,
    NONE,
    ROBUST_READ,
    TEXEL_TOO_LARGE,
    UNWRITTEN_LOCAL,
    UNWRITTEN_MEMORY,
    Fault,
    FaultKind,
    Origin,
)
from shadergen.emulator._machine import Stain
from shadergen.emulator._options import Deviation
from shadergen.emulator._resources import Resource
from shadergen.emulator.wording._names import Names
from shadergen.findings import NO_SITE, Finding, Place, Reached

_LOCAL = "a local variable that was never written"
_BUFFER, _TEXEL = "a buffer element that was read before it was written", "a texel that was read before it was written"
_PUSH = "a push constant that was not given"
_UNWRITTEN = {
    "shared": "shared memory that was read before it was written",
    "image": _TEXEL,
    "push": _PUSH,
}
_ACCUMULATES = re.compile(r"OpAtomic(I|F|[SU]M)")  # adds, subtracts, or takes a minimum or a maximum
_CAUSES = {
    UNWRITTEN_LOCAL: _LOCAL,
    LANE_OUTSIDE: "a read from a lane outside the subgroup",
    LANE_INACTIVE: "a read from a lane that is inactive",
    ROBUST_READ: "a read outside a buffer, which is zero only with robustBufferAccess2",
    TEXEL_TOO_LARGE: "a texel value that does not fit the image's format",
}
_IDENTIFIERS = {
    _LOCAL: findings.UNWRITTEN_LOCAL,
    _BUFFER: findings.UNWRITTEN_BUFFER,
    _TEXEL: findings.UNWRITTEN_TEXEL,
    _PUSH: findings.UNWRITTEN_PUSH,
}


def identifier(cause: str) -> str:
    return _IDENTIFIERS.get(cause) or re.sub(r"\W+", "_", cause)


def _source(names: Names, origin: Origin) -> tuple[str, str]:
    """What it is, and the name of its variable."""
    if origin.cause >= CAUSES:
        return names.program.causes[origin.cause - CAUSES], ""
    if origin.cause == UNWRITTEN_MEMORY:
        return _UNWRITTEN.get(names.bound(origin.name).region.kind, _BUFFER), names.region(origin.name, origin.site)
    name = names.region(origin.name) if origin.cause == ROBUST_READ else names.variable(origin.name)
    return _CAUSES[origin.cause], name


def _may_be_padding(names: Names, origin: Origin) -> bool:
    """Hosts pad their tensors, and compute on the padding too.

    A buffer that is all unwritten is no padding. Nor is a counter or a sum that an atomic builds on.
    """
    resource = names.bound(origin.name).resource if origin.cause == UNWRITTEN_MEMORY else None
    if not resource or not resource.may_stay_unwritten or names.bindings.flags(origin.name) & IS_BLANK:
        return False
    return not _ACCUMULATES.match(names.program.module.body[origin.site].op)


def _finding(
    names: Names, origin: Origin, harm: str, reached: Reached, other: Place | None, output: str = ""
) -> Finding:
    what, name = _source(names, origin)
    if deviation := Deviation.__members__.get(what):
        message = f"the result changes if {deviation.value}, as Vulkan allows: it {harm}"
        concerned = tuple(filter(None, (cause := what.lower(), output)))
        return Finding("portability", message, origin.site, "warning", concerned, cause, reached, other)
    message = f"an undefined value {harm}; it comes from {what}" + f" ({name})" * bool(name)
    concerned, cause = tuple(dict.fromkeys(filter(None, (name, output)))), identifier(what)
    if origin.cause == ROBUST_READ:
        return Finding("portability", message, origin.site, "warning", concerned, "robust_read", reached, other)
    if reached != "address" and _may_be_padding(names, origin):
        message += "; that is harmless if it is padding"
        return Finding("undefined", message, origin.site, "warning", concerned, cause, reached, other)
    return Finding("undefined", message, origin.site, "error", concerned, cause, reached, other)


def decisions(names: Names, fault: Fault) -> Iterator[Finding]:
    what = "a compare-and-swap" if fault.kind == FaultKind.DECIDES_SWAP else "a branch"
    reached: Reached = "branch"
    if fault.kind == FaultKind.DECIDES and fault.position != NONE:
        what, reached = "an address", "address"
    harm, other = f"decides {what} in {names.who(fault.group, fault.lane)}", Place(f"it decides {what}", fault.site)
    return (_finding(names, origin, harm, reached, other) for origin in fault.origins)


def keep_stains(names: Names, stains: Sequence[Stain]) -> None:
    """A storage that had no marks gets them now, if undefined values were left in it."""
    for storage in {
        b.resource.storage for b in names.bindings.bound if b.resource and b.resource.storage.defined is None
    }:
        start = storage.data.ctypes.data
        for stain in stains:
            if 0 <= stain.addresses[0] - start < storage.data.size:
                if storage.defined is None:
                    storage.defined = np.full(storage.data.size, 0xFF, np.uint8)
                storage.defined[stain.addresses - start] = stain.defined


def _share(
    names: Names, number: int, resource: Resource, offsets: NDArray[np.int64], site: int = NO_SITE
) -> tuple[str, str]:
    count, total = np.unique(offsets // resource.itemsize).size, resource.size // resource.itemsize
    return names.element(number, int(offsets.min()), site), f"({count} of {total} elements)"


def in_outputs(names: Names, faults: Sequence[Fault], stains: Sequence[Stain]) -> Iterator[Finding]:
    bound = names.bindings.bound
    # Of several regions that show one resource, one that is written tells best what happened to it.
    order = sorted(range(len(bound)), key=lambda number: not bound[number].region.write_site)
    seen = set[Resource]()
    for number in order:
        resource = bound[number].resource
        if resource and resource.output is not False and resource not in seen:
            seen.add(resource)
            if resource.storage.defined is not None and (stains or not resource.may_stay_unwritten):
                yield from _in_output(names, number, resource, faults, stains)
    for slot, descriptors in names.dispatch.bindings.items():
        for other in descriptors:
            if isinstance(other, Resource) and other not in seen and _is_left_unwritten(names, slot, other):
                yield _never_written(f"{other.name} is never written", 0, other)


def _is_left_unwritten(names: Names, slot: tuple[int, int], resource: Resource) -> bool:
    """Only code that the constants switch off uses it. One that no code uses is for the caller to tell."""
    defined, module = resource.storage.defined, names.program.module
    if defined is None or resource.may_stay_unwritten or not np.any(resource.output):
        return False
    places = {
        id: (found.get("DescriptorSet", (0,))[0], found["Binding"][0])
        for id, found in module.decorations.items()
        if "Binding" in found
    }
    is_used = any(module.is_used(id) for id, place in places.items() if place == slot)
    return is_used and bool(np.any((defined[resource.offset :][: resource.size] != 0xFF) & resource.output))


def _never_written(message: str, site: int, resource: Resource) -> Finding:
    return Finding("undefined", message, site, names=(resource.name,), cause=findings.UNWRITTEN_OUTPUT)


def _in_output(
    names: Names, number: int, resource: Resource, faults: Sequence[Fault], stains: Sequence[Stain]
) -> Iterator[Finding]:
    assert resource.storage.defined is not None
    region, _, start = names.bound(number)
    defined = resource.storage.defined[resource.offset :][: resource.size]
    stained: dict[Origin, list[NDArray[np.int64]]] = defaultdict(list)
    for stain in stains:
        offsets = stain.addresses - start
        offsets = offsets[(offsets >= 0) & (offsets < resource.size)]
        offsets = offsets[defined[offsets] != 0xFF]
        if isinstance(resource.output, np.ndarray):
            offsets = offsets[resource.output[offsets]]
        for origin in stain.origins if offsets.size else ():
            stained[origin].append(offsets)
    stores = [
        fault
        for fault in faults
        if fault.kind == FaultKind.STORES_UNDEFINED
        and (own := names.bound(fault.region).resource)
        and own.storage is resource.storage
    ]
    stores.sort(key=lambda fault: names.bound(fault.region).resource is not resource)
    every = [offsets for parts in stained.values() for offsets in parts]
    if not resource.may_stay_unwritten and defined.min(initial=0xFF) != 0xFF:
        unwritten = (defined != 0xFF) & resource.output
        for offsets in every:
            unwritten[offsets] = False
        if unwritten.any():
            where, share = _share(names, number, resource, np.flatnonzero(unwritten))
            yield _never_written(f"{where} is never written {share}", region.write_site, resource)
    for origin, parts in sorted(stained.items()):
        store = next((fault for fault in stores if origin in fault.origins), None)
        is_own = store and names.bound(store.region).resource is resource
        through, site = (store.region, store.site) if store and is_own else (number, NO_SITE)
        where, share = _share(names, through, resource, np.concatenate(parts), site)
        output = names.region(number, site) if region.kind == "addressed" else resource.name
        yield _finding(
            names, origin, f"reaches {where} {share}", "stored", store and Place("it is stored", store.site), output
        )
    for offsets in every if resource.may_stay_unwritten else ():
        defined[offsets] = 0xFF  # so that a later dispatch does not report it again
