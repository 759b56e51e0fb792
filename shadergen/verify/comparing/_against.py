"""Says what changed between two builds of a variant."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from shadergen.manifest import Manifest, Variant
from shadergen.verify.comparing._agreement import Disagreement, Sample, difference

_SIZES = ("local_size", "tile", "shared_bytes", "wave", "fold", "constants", "robust", "widths")


def runs_alike(new: Variant, old: Variant) -> bool:
    return new.sha256 == old.sha256 and all(getattr(new, name) == getattr(old, name) for name in _SIZES)


def uncompared(new: Sequence[Variant], old: Sequence[Variant]) -> set[str]:
    """The new variants that may hide a change: those that replace others, or all if the builds have none in common."""
    names, old_names = {variant.name for variant in new}, {variant.name for variant in old}
    gained, lost = [v for v in new if v.name not in old_names], [v for v in old if v.name not in names]
    unmatched = {v.name for v in gained if not any(runs_alike(v, other) for other in old)}
    is_replacing = any(not any(runs_alike(other, v) for other in gained) for v in lost)
    return unmatched if is_replacing or unmatched == names else set()


def described_changes(manifest: Manifest, new: Variant, other: Manifest, old: Variant) -> Iterator[str]:
    """Changes to the interface and the requirements."""
    for name in _SIZES:
        if getattr(new, name) != getattr(old, name):
            yield f"{name.replace('_', ' ')}: {getattr(new, name)}, was {getattr(old, name)}"
    now, before = _interface(manifest, new), _interface(other, old)
    for name in dict.fromkeys([*now, *before]):
        if now.get(name) != before.get(name):
            yield f"interface: {name} is {now.get(name, 'gone')}, was {before.get(name, 'absent')}"
    needs, needed = _requirements(manifest, new), _requirements(other, old)
    yield from (f"requirements: now needs {name}" for name in sorted(needs - needed))
    yield from (f"requirements: no longer needs {name}" for name in sorted(needed - needs))


def _interface(manifest: Manifest, variant: Variant) -> dict[str, str]:
    interface, parts = manifest.interfaces[variant.interface], {}
    for b in interface.bindings:
        layout = _layout(b.members) if b.element == "struct" else b.element or f"{b.dimension} {b.format}".strip()
        parts[f"binding {b.set}.{b.binding}"] = f"{b.name} ({layout} {b.kind}, {b.access if b.used else 'unused'})"
    parts |= {f"push member {m.name}": _layout([m]) for m in interface.push_constants}
    return parts | {f"constant {c.id}": f"{c.name} {c.type} = {c.default}".strip() for c in interface.constants}


def _layout(members: Sequence[Any]) -> str:
    return ", ".join(
        f"{f'{{{_layout(m.members)}}}' if m.members else m.type}"
        f"{''.join(f'[{n or str()} by {stride}]' for n, stride in zip(m.shape, m.strides, strict=True))} at {m.offset}"
        for m in members
    )


def _requirements(manifest: Manifest, variant: Variant) -> set[str]:
    needs = manifest.needs[variant.needs]
    named = msgspec.structs.asdict(needs)
    found = {str(item) for key in ("features", "extensions", "matrices", "unknown") for item in named[key]}
    found |= {f"subgroup {name}" for name in needs.subgroup_operations} | {" or ".join(ways) for ways in needs.one_of}
    return found | {"Vulkan {}.{}".format(*needs.vulkan)}


class ChangedOutputs(NamedTuple):
    failures: list[Disagreement]  # the runs whose outputs left their bounds
    notes: list[str]
    compared: int  # how many runs of a case were


def changed_outputs(new: Sequence[Sample], old: Sequence[Sample], build: str) -> ChangedOutputs:
    earlier, failures, largest, compared = {(s.case, s.inputs, s.width): s for s in old}, [], None, 0
    by_case = {(s.case, s.inputs): s for s in old}
    for sample in new:
        if other := earlier.get((sample.case, sample.inputs, sample.width)) or by_case.get(
            (sample.case, sample.inputs)
        ):
            compared += not sample.outputs.keys().isdisjoint(other.outputs)
            if (found := difference(sample, other, all_outputs=True)) and found.problem:
                failures.append(
                    Disagreement(sample, f"case {sample.case!r}: differs from {build}: {found.problem}", found)
                )
            elif found and found.error:
                largest = max(largest or 0.0, found.error)
    notes = [f"outputs: changed beyond their bounds in case {failures[0].odd.case!r}"] if failures else []
    notes += [f"outputs: changed within their bounds, by at most {largest:.3g}"] if largest and not failures else []
    notes += [] if compared else ["outputs: not compared, as no case ran on both builds"]
    return ChangedOutputs(failures, notes, compared)
