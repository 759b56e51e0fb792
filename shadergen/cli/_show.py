"""shadergen show"""

import argparse
import sys

import msgspec

from shadergen.base.errors import SelectionError, listed
from shadergen.cli._common import CommandProject, add_project, print_json, print_table
from shadergen.generate import disassemble, rendered_source
from shadergen.manifest import Binding, Manifest, Member, Variant, described, read_module
from shadergen.spec import plan


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("variant", metavar="VARIANT", help="its name, or a glob that matches one")
    add_project(parser, globs=False)
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--glsl", "--rendered", action="store_true", help="the rendered source; needs no compiler")
    what.add_argument("--asm", "--spirv", action="store_true", help="the disassembly of the module")
    what.add_argument("--interface", action="store_true", help="what a host passes and needs (the default)")


def run(args: argparse.Namespace) -> int:
    command = CommandProject(args)
    project = command.layout
    found = plan(project, [args.variant])
    found = [variant for variant in found if variant.name == args.variant] or found
    if len(found) > 1:
        message = f"{args.variant!r} matches {len(found)} variants"
        raise SelectionError(message, hint=f"name one of: {listed(variant.name for variant in found)}")
    if args.glsl:
        return _text(args, found[0].name, "glsl", rendered_source(found[0]))
    command.globs = [found[0].kernel.name]
    manifest = command.update().manifest
    variant = next((variant for variant in manifest.variants if variant.name == found[0].name), None)
    if variant is None:
        reason = next(skipped.reason for skipped in manifest.skipped if skipped.name == found[0].name)
        raise SelectionError(f"{found[0].name} was left out of this build: {reason}")
    if args.asm:
        spirv = read_module(project.out, variant)
        return _text(args, variant.name, "asm", disassemble(spirv, args.toolchain))
    if args.json:
        shared = {"interface": manifest.interfaces[variant.interface], "needs": manifest.needs[variant.needs]}
        print_json(msgspec.structs.asdict(variant) | shared)
    else:
        _print_interface(manifest, variant)
    return 0


def _text(args: argparse.Namespace, name: str, key: str, text: str) -> int:
    if args.json:
        print_json({"name": name, key: text})
    else:
        sys.stdout.write(text)
    return 0


def _print_interface(manifest: Manifest, variant: Variant) -> None:
    interface, needs = manifest.interfaces[variant.interface], manifest.needs[variant.needs]
    names = {constant.id: constant.name or f"id {constant.id}" for constant in interface.constants}

    def size(key: str, value: object) -> str:
        if ids := variant.depends_on_host.get(key):
            return f"set by the host, with {listed(names[id] for id in ids)} (by default {value})"
        return str(value)

    wanted = [*needs.features, *needs.extensions, *(f"subgroup {name}" for name in needs.subgroup_operations)]
    wanted += [*(" or ".join(ways) for ways in needs.one_of), *needs.unknown]
    tile = size("tile", "{} x {} x {}".format(*variant.tile))
    rows = [
        ("module", f"{variant.spirv} ({interface.stage})"),
        ("axes", described(variant.axes)),
        ("local size", size("local_size", "{} x {} x {}".format(*variant.local_size))),
        ("tile", tile + (f", {variant.fold} folds into z" if variant.fold else "")),
        ("shared bytes", size("shared_bytes", variant.shared_bytes)),
        ("needs", ", ".join(["Vulkan {}.{}".format(*needs.vulkan), *wanted, *["robustBufferAccess"] * variant.robust])),
    ]
    if matrices := needs.matrices or needs.matrix_types:
        rows.append(("matrices", size("matrices", ", ".join(map(str, matrices)))))
    for binding in interface.bindings:
        rows.append((f"binding {binding.set}.{binding.binding}", _binding(binding)))
        rows += _members(binding.members, "  ") if binding.element == "struct" else []
    rows += _members(interface.push_constants, "push ")
    for c in interface.constants:
        is_fixed = c.name in variant.constants and c.name not in manifest.kernels[variant.kernel].settable
        value = f"{c.type} = {variant.constants.get(c.name, c.default)}" + ", unless the host sets it" * (not is_fixed)
        rows.append((f"constant {c.id}", f"{c.name or '(unnamed)'}: {value}"))
    print_table(("variant", variant.name), rows)


def _binding(b: Binding) -> str:
    holds = f"{b.dimension} {b.format or b.sampled_type}" if b.dimension else b.element
    return f"{' or '.join((b.name, *b.aliases))}: {holds} {b.kind}, {b.access if b.used else 'unused'}"


def _members(members: tuple[Member, ...], prefix: str) -> list[tuple[str, str]]:
    rows = []
    for m in members:
        stride = f", stride {m.strides[-1]}" if m.members and m.strides else ""
        shape = "".join(f"[{length or ''}]" for length in m.shape)
        rows.append((f"{prefix}at {m.offset}", f"{m.name}: {m.type}{shape}{stride}{', unused' * (not m.used)}"))
        rows += _members(m.members, " " * (len(prefix) + 2))
    return rows
