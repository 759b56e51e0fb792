"""Joins a planned variant with its module's reflection, and checks that the two agree."""

from collections.abc import Sequence

import msgspec

from shadergen.base.errors import BuildError, listed, suggest
from shadergen.base.files import sha256
from shadergen.generate._render import macros_of
from shadergen.manifest import Constant, Interface, Manifest, Variant, pack_scalar
from shadergen.spec import Kernel, Planned, TomlFile
from shadergen.spirv import ENABLERS, Reflection
from shadergen.targets import requests


def describe(planned: Planned, reflection: Reflection, digest: str, manifest: Manifest) -> Variant:
    """The variant's entry. What it shares with others goes into `manifest`'s tables."""
    kernel = planned.kernel
    interface = _with_constants(planned, reflection.interface)
    ids = {c.id: planned.constants[c.name] for c in interface.constants if c.name in planned.constants}
    undeclared = {constant.id for constant in interface.constants} - ids.keys()
    settable = {constant.id for constant in interface.constants if constant.name in kernel.rules.settable}
    local_size, shared_bytes, needs, problem = reflection.specialize(ids, undeclared)
    if problem:
        raise BuildError(problem, path=kernel.shader)
    interface = reflection.with_descriptor_counts(interface, ids)
    x, y, z = (min(max(size, 1), 2**32 - 1) for size in local_size)  # a placeholder may be anything
    local_size = x, y, z
    for capability in planned.forbidden:
        if capability in needs.capabilities:
            message = f"the module uses the capability {capability}, which the kernel forbids"
            raise kernel.file.error(message, "forbid", capability)
        if capability not in ENABLERS:
            hint = suggest(capability, ENABLERS)
            raise kernel.file.error(f"{capability!r} is no SPIR-V capability", "forbid", capability, hint=hint)
    x, y, z = planned.tile or local_size
    interface_key, needs_key = _key(interface), _key(needs)
    manifest.interfaces[interface_key], manifest.needs[needs_key] = interface, needs
    return Variant(
        name=planned.name,
        kernel=kernel.name,
        axes=planned.axes,
        constants=planned.constants,
        spirv=module_path(digest),
        sha256=digest,
        interface=interface_key,
        needs=needs_key,
        local_size=local_size,
        shared_bytes=shared_bytes,
        tile=(x, y, z),
        wave=planned.axes.get("wave", 0),
        fold=kernel.dispatch.fold,
        output=planned.output,
        listed=planned.listed,
        output_format=planned.options.output_format if planned.output else "bin",
        defines=dict(macros_of(planned)),
        robust=kernel.spec.robust,
        widths=() if planned.axes.get("wave") else tuple(dict.fromkeys(kernel.spec.widths)),
        depends_on_host=reflection.sizes_set_by(undeclared | settable, tile_is_local_size=not planned.tile),
    )


def module_path(digest: str) -> str:
    """Named by content, so that a new build never overwrites a module of the last good one."""
    return f"modules/{digest[:24]}.spv"


def _key(value: object) -> str:
    return sha256(msgspec.json.encode(value))[:12]


def _with_constants(planned: Planned, interface: Interface) -> Interface:
    """The interface with the kernel file's names on its constants."""
    kernel = planned.kernel
    by_id = {constant.id: constant for constant in interface.constants}
    id_of = {constant.name: constant.id for constant in interface.constants}
    for name, value in planned.constants.items():
        if (id := planned.constant_ids[name]) is None:
            id = id_of.get(name, -1)
        if id_of.get(name, id) != id:
            message = f"constant {name} has id {id} here, but {id_of[name]} in the shader"
            raise _file_of(kernel, name).error(message, "constants", name, "id")
        if id not in by_id:
            continue
        declared = by_id[id]
        try:
            if isinstance(value, bool) and declared.type != "bool":
                raise ValueError(f"{str(value).lower()} is a bool")
            pack_scalar(declared.type, value)
        except ValueError as error:
            message = f"constant {name} has type {declared.type} in the shader, but {error}"
            raise _file_of(kernel, name).error(message, "constants", name) from None
        by_id[id] = Constant(name, id, declared.type, declared.default)
    return msgspec.structs.replace(interface, constants=tuple(by_id.values()))


def _file_of(kernel: Kernel, constant: str) -> TomlFile:
    """The file that sets a constant: the kernel's own, or the project's."""
    is_own = constant in kernel.spec.constants or any(constant in entry.constants for entry in kernel.listed)
    return kernel.file if is_own or not kernel.project.file else TomlFile(kernel.project.file)


def check_constants_exist(planned: Sequence[Planned], variants: Sequence[Variant], manifest: Manifest) -> None:
    """A constant may be absent from some of a kernel's modules, but not from all, unless it is the project's."""
    kernel = planned[0].kernel
    present = {(c.id, c.name) for key in {v.interface for v in variants} for c in manifest.interfaces[key].constants}
    own = {*kernel.spec.constants, *(name for entry in kernel.listed for name in entry.constants)}
    wanted = {name: id for variant in planned for name, id in variant.constant_ids.items() if name in own}
    for name in wanted.keys() - {name for _, name in present} if len(variants) == len(planned) else ():
        hint = "it has: " + (listed(f"{name or 'a local size'} = {id}" for id, name in sorted(present)) or "none")
        message = f"constant {name} has id {wanted[name]}, but the shader has no constant with that id"
        message = f"the shader has no constant named {name}" if wanted[name] is None else message
        raise kernel.file.error(message, "constants", name, *["id"] * (wanted[name] is not None), hint=hint)


def check_same_arguments(kernel: Kernel, variants: Sequence[Variant], manifest: Manifest) -> None:
    """A caller cannot know which variant the runtime will pick, so one call must suit them all."""
    for group in requests(manifest, variants).values():
        samples = {variant.interface: variant for variant in group}
        names = {key: _argument_names(manifest.interfaces[key]) for key in samples}
        for key, arguments in names.items():
            for other, others in names.items():
                accepted = {name for aliases in others for name in aliases}
                if lacking := [aliases[0] for aliases in arguments if accepted.isdisjoint(aliases)]:
                    raise BuildError(
                        f"the runtime chooses between {samples[key].name} and {samples[other].name}, "
                        f"but only the first takes {listed(lacking)}",
                        path=kernel.file.path,
                        hint="declare the same buffers and push constants in both, even if one leaves some unused",
                    )


def _argument_names(interface: Interface) -> list[tuple[str, ...]]:
    return [(b.name, *b.aliases) for b in interface.bindings] + [(m.name,) for m in interface.push_constants]
