"""Plans a dispatch that `shadergen run` saved, as a case with no reference."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import IMAGE_AXES, descriptor_name, element_types, is_image, specialize
from shadergen.base.errors import BuildError
from shadergen.base.files import file_sha256
from shadergen.emulator import Descriptor, Dispatch, Resource, Robust, Sampler
from shadergen.manifest import Binding, Interface, Manifest
from shadergen.saved import addresses_in, read_saved
from shadergen.verify.cases._case import Case
from shadergen.verify.cases._plan import Plan, Slot


def plan_replay(path: Path, manifest: Manifest, spirv: bytes) -> Plan:
    """Resources and push constants are matched by their place, as the host does, so the shader may rename them."""
    (variant,) = manifest.variants
    interface, settable = manifest.interfaces[variant.interface], manifest.kernels[variant.kernel].settable
    saved, width, robust = read_saved(path, interface)
    free = {c.id for c in interface.constants if c.name not in variant.constants or c.name in settable}
    given = {id: value for id, value in saved.constants.items() if id in free}
    manifest, variant, constants = specialize(manifest, variant, given, lambda: spirv)
    variant = msgspec.structs.replace(variant, robust=robust.reads, widths=() if variant.wave else (width,))
    used = {(b.set, b.binding): b for b in interface.bindings if b.used}
    push = saved.push.ljust(interface.push_bytes, b"\0")
    addresses = addresses_in(np.frombuffer(push, np.uint8), saved.addressed)
    dispatch = replace(
        saved,
        spirv=spirv,
        bindings={place: _descriptors(path, saved, binding) for place, binding in used.items()},
        push=push,
        constants=constants,
        addressed={n: _addressed(resource, n, addresses, interface) for n, resource in saved.addressed.items()},
        variable_names=interface.variables,
        push_members=interface.push_constants,
        entry=interface.entry,
    )
    slots = [
        Slot(found.name, binding, _typed(found, binding), "scratch" if binding.access == "read" else "output")
        for place, binding in used.items()
        for found in dispatch.bindings[place]
        if isinstance(found, Resource)
    ]
    # What an address leads to has no type to compare it in, so it is an output only if nothing else is.
    role: Any = "scratch" if any(slot.role == "output" for slot in slots) else "output"
    slots += [Slot(found.name, None, _typed(found, None), role) for found in dispatch.addressed.values()]
    case, digest = Case(path.stem, groups=saved.groups, widths=[width]), str(file_sha256(path))
    lacking = _beyond_the_runtime(dispatch, slots, robust)
    return Plan(case, manifest, variant, dispatch, slots, (), list(addresses), robust, digest, lacking)


def _descriptors(path: Path, saved: Dispatch, binding: Binding) -> list[Descriptor]:
    """What the host bound there, under the names and the layout that the shader has now."""
    found = saved.bindings.get((binding.set, binding.binding), ())
    if not any(found) or not all(_suits(descriptor, binding) for descriptor in found if descriptor):
        message = f"the shader now uses {binding.name}, which this dispatch lacks or has as something else"
        raise BuildError(message, path=path, hint="run the program with --save again, and delete this file")
    return [
        replace(d, name=descriptor_name(binding, n), members=binding.members, alias_members=binding.alias_members)
        if isinstance(d, Resource)
        else d
        for n, d in enumerate(found)
    ]


def _suits(descriptor: Resource | Sampler, binding: Binding) -> bool:
    if isinstance(descriptor, Sampler):
        return binding.kind == "sampler"
    if not binding.dimension:
        return binding.kind != "sampler" and not descriptor.format
    plain, is_array, _ = binding.dimension.partition("_array")
    return len(descriptor.extent) == IMAGE_AXES.get(plain, 1) + bool(is_array)


def _addressed(resource: Resource, number: int, addresses: dict[int, int], interface: Interface) -> Resource:
    names = (member.name for member in interface.push_constants if addresses.get(member.offset) == number)
    return replace(resource, name=next(names, f"buffer {number}"))


def _typed(resource: Resource, binding: Binding | None) -> NDArray[Any]:
    """Floats are then compared as floats."""
    if resource.format:
        return resource.data.view(resource.format.dtype).reshape(*resource.extent[::-1], -1)
    types = element_types(binding) if binding else []
    return resource.data.view(types[0]) if types and resource.size % types[0].itemsize == 0 else resource.data


def _beyond_the_runtime(dispatch: Dispatch, slots: list[Slot], robust: Robust) -> str:
    """What the host did that our own runtime cannot repeat on a device."""
    resources, descriptors = list(dispatch.resources()), [d for found in dispatch.bindings.values() for d in found]
    images = [r for r, slot in zip(resources, slots, strict=True) if slot.binding and is_image(slot.binding)]
    samplers = [d.sampler if isinstance(d, Resource) else d for d in descriptors]
    lacking = {
        "a dispatch base": any(dispatch.base),
        "robust writes or images": robust.writes or robust.images or robust.uniforms,
        "push constants that were never pushed": dispatch.push_defined,
        "a descriptor that was never written": None in descriptors,
        "its own sampler or swizzle": any(s not in (None, Sampler()) for s in samplers)
        or any(image.swizzle != "rgba" for image in images),
        "an image that shares its memory": any(
            r is not i and r.storage is i.storage for i in images for r in resources
        ),
        "an address that lies in a buffer": any(addresses_in(r.data, dispatch.addressed) for r in resources),
    }
    return next((f"only the emulator replays {what}" for what, is_used in lacking.items() if is_used), "")
