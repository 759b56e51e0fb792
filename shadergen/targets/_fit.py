"""Says why a variant cannot run on a target."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from shadergen.base.errors import listed
from shadergen.manifest import Interface, Manifest, Matrix, MatrixType, Needs, Variant
from shadergen.targets._target import Subgroups, Target, is_core

_SAMPLED = ("combined_image_sampler", "sampled_image", "uniform_texel_buffer")
_STORAGE_IMAGES = ("storage_image", "storage_texel_buffer")
# The kinds of descriptor that count towards each limit.
_DESCRIPTOR_LIMITS = {
    "maxPerStageDescriptorStorageBuffers": ("storage_buffer",),
    "maxPerStageDescriptorUniformBuffers": ("uniform_buffer",),
    "maxPerStageDescriptorStorageImages": _STORAGE_IMAGES,
    "maxPerStageDescriptorSampledImages": _SAMPLED,
    "maxPerStageDescriptorSamplers": ("combined_image_sampler", "sampler"),
    "maxPerStageResources": ("storage_buffer", "uniform_buffer", "input_attachment", *_SAMPLED, *_STORAGE_IMAGES),
}
_HOST_SIZES = {"local_size": "the local size", "shared_bytes": "shared memory", "matrices": "the matrix shapes"}


class Workgroup(NamedTuple):
    """Stands in for the variant of a pipeline that no manifest describes."""

    local_size: tuple[int, int, int]
    shared_bytes: int
    wave: int
    widths: tuple[int, ...] = ()
    depends_on_host: tuple[str, ...] = ()


def unmet_requirements(manifest: Manifest, variant: Variant, target: Target) -> list[str]:
    """A sentence for each requirement that the target lacks. Sizes that the host's constants set are not checked."""
    return unmet_by(variant, manifest.interfaces[variant.interface], manifest.needs[variant.needs], target)


def unmet_by(variant: Variant | Workgroup, interface: Interface, needs: Needs, target: Target) -> list[str]:
    return [
        *_width(variant, needs, target),
        *_limits(variant, interface, needs, target),
        *_features(interface, needs, target),
        *(_matrices(needs, target) if "matrices" not in variant.depends_on_host else ()),
    ]


def left_to_host(variant: Variant) -> str:
    """The sizes that the host's constants decide, in words. Empty if there are none."""
    return " and ".join(text for size, text in _HOST_SIZES.items() if size in variant.depends_on_host)


def layout_limits(interface: Interface, *, with_unused: bool = False) -> dict[str, int]:
    """What a pipeline layout for this interface needs of each limit."""
    bindings = [binding for binding in interface.bindings if binding.used or with_unused]
    return {
        "maxPushConstantsSize": interface.push_bytes if interface.push_used or with_unused else 0,
        **{name: sum(b.count for b in bindings if b.kind in kinds) for name, kinds in _DESCRIPTOR_LIMITS.items()},
        "maxBoundDescriptorSets": max((b.set + 1 for b in bindings), default=0),
    }


def alternatives(needs: Needs) -> list[tuple[str, ...]]:
    """The features, extensions and subgroup operations needed. A device must have one way of each entry."""
    return [
        *((f"feature:{name}",) for name in needs.features),
        *((f"extension:{name}",) for name in needs.extensions),
        *((f"subgroup:{name}",) for name in needs.subgroup_operations),
        *needs.one_of,
    ]


def uses_subgroups(needs: Needs) -> bool:
    return any(name.startswith(("GroupNonUniform", "Subgroup", "CooperativeMatrix")) for name in needs.capabilities)


def _width(variant: Variant | Workgroup, needs: Needs, target: Target) -> Iterator[str]:
    subgroups, wave, x = target.subgroups, variant.wave, variant.local_size[0]
    widths = subgroups.guaranteed(may_vary=needs.vulkan >= (1, 3))
    if wave and wave not in widths:
        silent = target.is_silent_on("subgroupSize") and not subgroups.sizes
        yield f"needs subgroup size {wave}; " + ("the file does not say" if silent else f"the device {subgroups}")
    elif wave in subgroups.misreported:
        yield f"needs subgroup size {wave}; the driver reports it but runs {subgroups.misreported[wave]} lanes"
    elif variant.widths and not _runs_one_of(variant.widths, widths, subgroups):
        yield f"is meant for subgroup size {' or '.join(map(str, variant.widths))}; the device {subgroups}"
    elif "local_size" in variant.depends_on_host:
        return
    elif wave and x % wave:
        yield f"full subgroups need a local size x that is a multiple of {wave}, not {x}"
    elif (
        wave
        and subgroups.can_require
        and 0 < subgroups.max_subgroups < (count := math.prod(variant.local_size) // wave)
    ):
        yield f"maxComputeWorkgroupSubgroups is {subgroups.max_subgroups}; needs {count}"
    elif needs.matrix_types and widths and all(x % width for width in widths):
        yield f"cooperative matrices need a local size x that is a multiple of the subgroup size, {widths[0]}, not {x}"


def _runs_one_of(wanted: tuple[int, ...], guaranteed: tuple[int, ...], subgroups: Subgroups) -> bool:
    if any(width in guaranteed and width not in subgroups.misreported for width in wanted):
        return True
    return not guaranteed and bool(subgroups.sizes) and set(subgroups.sizes) <= set(wanted)


def _limits(variant: Variant | Workgroup, interface: Interface, needs: Needs, target: Target) -> Iterator[str]:
    def exceeded(name: str, limit: int, need: int) -> str:
        if target.is_silent_on(name.partition("[")[0]):
            return f"needs {name} of {need}; the file does not say, and Vulkan guarantees only {limit}"
        return f"{name} is {limit}; needs {need}"

    wanted = layout_limits(interface) | dict(needs.limits)
    if interface.stage == "comp" and "local_size" not in variant.depends_on_host:
        wanted["maxComputeWorkGroupInvocations"] = math.prod(variant.local_size)
        for axis, limit in enumerate(target.limits.maxComputeWorkGroupSize):
            if variant.local_size[axis] > limit:
                yield exceeded(f"maxComputeWorkGroupSize[{axis}]", limit, variant.local_size[axis])
    if interface.stage == "comp" and "shared_bytes" not in variant.depends_on_host:
        wanted["maxComputeSharedMemorySize"] = variant.shared_bytes
    for name, need in wanted.items():
        if need > (limit := getattr(target.limits, name, 0)):
            yield exceeded(name, limit, need)


def _features(interface: Interface, needs: Needs, target: Target) -> Iterator[str]:
    if needs.vulkan > target.vulkan:
        yield "the device has Vulkan {}.{}; needs {}.{}".format(*target.vulkan, *needs.vulkan)
    for ways in alternatives(needs):
        if not any(_has(target, way) for way in ways):
            wanted = " or ".join(way.replace("subgroup:", "subgroup operation ").replace(":", " ") for way in ways)
            silent = any(_is_left_open(target, way) for way in ways)
            yield f"needs {wanted}" + ("; the file does not say" if silent else ", which the device lacks")
    if needs.subgroup_operations and interface.stage not in target.subgroups.stages:
        why = (
            "; the file does not say" if target.is_silent_on("subgroupSupportedStages") else ", which the device lacks"
        )
        yield f"needs subgroup operations in the {interface.stage} stage{why}"
    for name in needs.unknown:
        yield f"needs {name}, which this shadergen does not know, so it counts as unmet"


def _has(target: Target, way: str) -> bool:
    kind, _, name = way.partition(":")
    if kind == "extension":
        return name in target.extensions or is_core(name, target.vulkan)
    if kind == "vulkan":
        return name <= "{}.{}".format(*target.vulkan)
    return name in (target.features if kind == "feature" else target.subgroups.operations)


def _is_left_open(target: Target, way: str) -> bool:
    """Whether the profile is silent on this requirement, rather than denying it.

    Only a profile with a deviceName is a device's own report, and so lists all of its extensions.
    """
    kind, _, name = way.partition(":")
    statement = {"feature": name, "subgroup": "subgroupSupportedOperations", "extension": "deviceName"}.get(kind)
    return bool(statement and target.is_silent_on(statement))


def _matrices(needs: Needs, target: Target) -> Iterator[str]:
    if "cooperativeMatrix" not in target.features:
        return
    offered = target.matrices or frozenset()
    operands = {type for product in (*offered, *needs.matrices) for type in _operands(product)}
    lacking: list[tuple[object, str]] = [(product, product.a) for product in needs.matrices if product not in offered]
    lacking += [(type, type.type) for type in needs.matrix_types if offered and type not in operands]
    for matrix, scalar in lacking:
        if target.matrices is None:
            yield f"needs the cooperative matrix {matrix}; a profile holds no matrix shapes, so it counts as unmet"
        else:
            shapes = listed(sorted({f"{m.m}x{m.n}x{m.k}" for m in offered if scalar in (m.a, m.c)}))
            yield f"needs the cooperative matrix {matrix}; for {scalar} the device has {shapes or 'none'}"


def _operands(p: Matrix) -> Iterator[MatrixType]:
    yield MatrixType(p.m, p.k, p.a, "A", p.scope)
    yield MatrixType(p.k, p.n, p.b, "B", p.scope)
    yield from (MatrixType(p.m, p.n, type, "accumulator", p.scope) for type in (p.c, p.result))
