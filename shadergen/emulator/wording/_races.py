"""Two accesses to one place that nothing orders: why not, and whether a GPU could get it wrong."""

from shadergen.emulator._interface import READ, Fault, Reason
from shadergen.emulator.wording._names import Names
from shadergen.findings import Finding, Place

_VERBS = ("writes", "reads", *("atomically updates", "atomically reads") * 2)  # by the kind of access
_FENCES = {"shared": "memoryBarrierShared()", "image": "memoryBarrierImage()"}
# Races that every known GPU gets right.
_EXCUSES = {
    Reason.FIRST_GUESS: "the compare-and-swap that follows corrects a stale value, but Vulkan asks for an atomic load",
    Reason.RESET: "the last to update it also resets it, which GPUs get right, but Vulkan asks for an atomic store",
    Reason.SAME_VALUE: "the value is the same either way, so GPUs get it right, though Vulkan does not promise it",
    Reason.MATRIX_OWNER: "no barrier lies between them, and the driver chooses which invocation holds each element",
}


def _why(names: Names, fault: Fault) -> str:
    reason, is_apart = Reason(fault.detail), fault.group != fault.other_group
    if reason in _EXCUSES:
        return _EXCUSES[reason]
    if reason == Reason.NARROW_SCOPE:
        return "the scope of the atomics does not include both"
    if reason == Reason.UNNAMED_STORAGE:
        fence = _FENCES.get(names.bound(fault.region).region.kind, "memoryBarrierBuffer()")
        return f"a barrier lies between them, but it does not name this storage: put {fence} before it"
    if reason != Reason.UNORDERED and is_apart:
        return "atomics order the two, but what one workgroup writes reaches another only if it is `coherent`"
    if reason != Reason.UNORDERED:
        return "under the Vulkan memory model a barrier orders only what is `coherent` or `workgroupcoherent`"
    if not is_apart:
        return "no barrier lies between them"
    atomics = ", and atomics do so only with a release and an acquire at device scope"
    return "no barrier orders workgroups" + atomics * names.program.has_atomics


def _name(names: Names, fault: Fault) -> str:
    """The same whichever of the two accesses came first."""
    region, resource, _ = names.bound(fault.region)
    if resource and region.kind != "addressed":
        return resource.name or names.region(fault.region)
    return names.region(fault.region, min(fault.site, fault.other_site))


def race(names: Names, fault: Fault) -> Finding:
    low, high, later, earlier = fault.values[:4]
    other = names.who(fault.other_group, fault.other_lane)
    if fault.group == fault.other_group:
        other = "another invocation" if fault.lane == fault.other_lane else names.invocation(fault.other_lane)
    element = names.element(fault.region, low | high << 32 if high < 2**31 else 0, fault.site)
    both = f"{names.who(fault.group, fault.lane)} {_VERBS[later]} it, and {other} {_VERBS[earlier]} it"
    # A read has its value before a barrier ends, whatever the barrier names.
    is_past_read = earlier % 2 == READ and fault.detail == Reason.UNNAMED_STORAGE
    return Finding(
        "race",
        f"race on {element}: {both}; {_why(names, fault)}",
        fault.site,
        "warning" if is_past_read or fault.detail in _EXCUSES else "error",
        (_name(names, fault),),
        other=Place(f"the other invocation {_VERBS[earlier]} it", fault.other_site),
    )
