"""Why a variant cannot run on a target."""

import math
from collections.abc import Iterator

from shadergen._errors import listed
from shadergen.manifest import Interface, Manifest, Needs, Variant
from shadergen.targets._target import Subgroups, Target, is_core


def misfits(manifest: Manifest, variant: Variant, target: Target) -> list[str]:
    """Each reason gives the limit, its value and the need. None means that the variant runs."""
    return [
        *_wave(variant, target.subgroups),
        *_limits(variant, manifest.interfaces[variant.interface], target),
        *_needs(manifest.needs[variant.needs], target),
    ]


def _wave(variant: Variant, subgroups: Subgroups) -> Iterator[str]:
    if not (wave := variant.wave):
        return
    count = math.prod(variant.local_size) // wave
    if wave not in subgroups.sizes or not (subgroups.fixed or subgroups.can_require):
        yield f"needs subgroup size {wave}; the device {subgroups}"
    elif wave in subgroups.misreported:
        yield f"needs subgroup size {wave}; the driver reports it but runs {subgroups.misreported[wave]} lanes"
    elif variant.local_size[0] % wave:
        yield f"full subgroups need a local size x that is a multiple of {wave}, not {variant.local_size[0]}"
    elif 0 < subgroups.most < count:
        yield f"maxComputeWorkgroupSubgroups is {subgroups.most}; needs {count}"


def _limits(variant: Variant, interface: Interface, target: Target) -> Iterator[str]:
    used = [binding for binding in interface.bindings if binding.used]
    wanted = {
        "maxPushConstantsSize": interface.push_bytes if interface.push_used else 0,
        "maxPerStageDescriptorStorageBuffers": sum(b.count for b in used if b.kind == "storage_buffer"),
        "maxPerStageDescriptorUniformBuffers": sum(b.count for b in used if b.kind == "uniform_buffer"),
        "maxBoundDescriptorSets": max((b.set + 1 for b in used), default=0),
    }
    if interface.stage == "comp":
        wanted["maxComputeWorkGroupInvocations"] = math.prod(variant.local_size)
        wanted["maxComputeSharedMemorySize"] = variant.shared_bytes
        for axis, most in enumerate(target.limits.maxComputeWorkGroupSize):
            if variant.local_size[axis] > most:
                yield f"maxComputeWorkGroupSize[{axis}] is {most}; needs {variant.local_size[axis]}"
    for limit, need in wanted.items():
        if need > (most := getattr(target.limits, limit)):
            yield f"{limit} is {most}; needs {need}"


def _needs(needs: Needs, target: Target) -> Iterator[str]:
    if needs.vulkan > target.vulkan:
        yield "the device has Vulkan {}.{}; needs {}.{}".format(*target.vulkan, *needs.vulkan)
    for ways in (
        *((f"feature:{name}",) for name in needs.features),
        *((f"extension:{name}",) for name in needs.extensions),
        *((f"subgroup:{name}",) for name in needs.subgroup_operations),
        *needs.one_of,
    ):
        if not any(_has(target, way) for way in ways):
            wanted = " or ".join(way.replace("subgroup:", "subgroup operation ").replace(":", " ") for way in ways)
            yield f"needs {wanted}, which the device lacks"
    for matrix in needs.matrices if "cooperativeMatrix" in target.features else ():
        if target.matrices is None:
            yield f"needs the cooperative matrix {matrix}; a profile holds no matrix shapes, so it counts as unmet"
        elif matrix not in target.matrices:
            offered = listed(sorted({f"{m.m}x{m.n}x{m.k}" for m in target.matrices if m.a == matrix.a}))
            yield f"needs the cooperative matrix {matrix}; for {matrix.a} the device has {offered or 'none'}"
    for name in needs.unknown:
        yield f"needs {name}, which this shadergen does not know, so it counts as unmet"


def _has(target: Target, way: str) -> bool:
    kind, _, name = way.partition(":")
    if kind == "extension":
        return name in target.extensions or is_core(name, target.vulkan)
    if kind == "vulkan":
        return name <= "{}.{}".format(*target.vulkan)
    return name in (target.features if kind == "feature" else target.subgroups.operations)
