"""Fills in what the first release's manifests lack, from their modules, so that no other code need know of them."""

from pathlib import Path

from msgspec.structs import replace

from shadergen.base.files import file_sha256
from shadergen.base.interface import Binding, Interface, Needs
from shadergen.manifest._types import Manifest
from shadergen.spirv import reflect_alone


def from_first_release(old: Manifest, folder: Path) -> Manifest:
    """A variant whose module is missing or altered stays as it is, since loading that module reports the fault."""
    interfaces: dict[str, Interface] = {}
    needs: dict[str, Needs] = {}
    variants = []
    for variant in old.variants:
        interface, needed = old.interfaces[variant.interface], old.needs[variant.needs]
        if file_sha256(folder / variant.spirv) == variant.sha256:
            reflection = reflect_alone((folder / variant.spirv).read_bytes())
            values = {c.id: variant.constants[c.name] for c in interface.constants if c.name in variant.constants}
            fixed = {c.id for c in interface.constants if c.name not in old.kernels[variant.kernel].settable}
            free = {c.id for c in interface.constants} - (fixed & values.keys())
            found = reflection.specialize(values, free).needs
            interface = _with_layouts(interface, reflection.interface)
            needed = replace(needed, matrix_types=found.matrix_types, limits=found.limits)
            sizes = reflection.sizes_set_by(free, tile_is_local_size=variant.tile == variant.local_size)
            variant = replace(variant, depends_on_host=sizes)
        # Variants that shared an entry may differ in what is added to it.
        if interfaces.setdefault(variant.interface, interface) != interface:
            variant = replace(variant, interface=f"{variant.interface}_{variant.name}")
        if needs.setdefault(variant.needs, needed) != needed:
            variant = replace(variant, needs=f"{variant.needs}_{variant.name}")
        interfaces[variant.interface], needs[variant.needs] = interface, needed
        variants.append(variant)
    return replace(old, interfaces=interfaces, needs=needs, variants=variants)


def _with_layouts(old: Interface, found: Interface) -> Interface:
    by_slot = {(binding.set, binding.binding): binding for binding in found.bindings}
    bindings = (_with_layout(b, by_slot.get((b.set, b.binding), b)) for b in old.bindings)
    return replace(old, bindings=tuple(bindings))


def _with_layout(old: Binding, found: Binding) -> Binding:
    """An optimised module has no names, but a block's only member gave its name to the binding."""
    members = (replace(found.members[0], name=old.name),) if len(found.members) == 1 else found.members
    return replace(
        old,
        members=members,
        alias_members=found.alias_members,
        dimension=found.dimension,
        format=found.format,
        sampled_type=found.sampled_type,
    )
