"""shadergen show"""

import argparse
import os
import sys

import msgspec

from shadergen import manifest as manifests
from shadergen._errors import SelectionError, listed
from shadergen._values import described
from shadergen.cli._common import add_project, print_json, print_table, project_of, update
from shadergen.generate._build import find_compiler
from shadergen.generate._includes import Snapshot
from shadergen.generate._render import Renderer
from shadergen.generate._shaderc import Shaderc
from shadergen.manifest import Manifest, Variant
from shadergen.spec._expand import Planned
from shadergen.spec._plan import plan


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("variant", metavar="VARIANT", help="its name, or a glob that matches one")
    add_project(parser, globs=False)
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--glsl", action="store_true", help="the rendered GLSL; needs no compiler")
    what.add_argument("--asm", "--spirv", action="store_true", help="the disassembly of the module")
    what.add_argument("--interface", action="store_true", help="what a host passes and needs (the default)")


def run(args: argparse.Namespace) -> int:
    project = project_of(args)
    found = plan(project, [args.variant])
    found = [variant for variant in found if variant.name == args.variant] or found
    if len(found) > 1:
        message = f"{args.variant!r} matches {len(found)} variants"
        raise SelectionError(message, hint=f"name one of: {listed(variant.name for variant in found)}")
    if args.glsl:
        return _text(args, found[0].name, "glsl", _glsl(found[0]))
    args.globs = [found[0].kernel.name]
    manifest = update(args, project).manifest
    variant = next((variant for variant in manifest.variants if variant.name == found[0].name), None)
    if variant is None:
        reason = next(skipped.reason for skipped in manifest.skipped if skipped.name == found[0].name)
        raise SelectionError(f"{found[0].name} was left out of this build: {reason}")
    if args.asm:
        spirv = manifests._read_module(project.out, variant)
        return _text(args, variant.name, "asm", Shaderc(find_compiler(None).libraries).disassemble(spirv))
    if args.json:
        shared = {"interface": manifest.interfaces[variant.interface], "needs": manifest.needs[variant.needs]}
        print_json(msgspec.structs.asdict(variant) | shared)
    else:
        _print_interface(manifest, variant)
    return 0


def _glsl(variant: Planned) -> str:
    source = Renderer(variant.kernel, Snapshot()).source(variant)
    # After the text, so that its line numbers stay the compiler's.
    flags = "".join(f" -D{name}={value}" for name, value in source.defines)
    return source.text.decode(errors="replace") + (f"{os.linesep}// compiled with{flags}\n" if flags else "")


def _text(args: argparse.Namespace, name: str, key: str, text: str) -> int:
    if args.json:
        print_json({"name": name, key: text})
    else:
        sys.stdout.write(text)
    return 0


def _print_interface(manifest: Manifest, variant: Variant) -> None:
    interface, needs = manifest.interfaces[variant.interface], manifest.needs[variant.needs]
    wanted = [*needs.features, *needs.extensions, *(f"subgroup {name}" for name in needs.subgroup_operations)]
    wanted += [*(" or ".join(ways) for ways in needs.one_of), *map(str, needs.matrices), *needs.unknown]
    rows = [
        ("module", f"{variant.spirv} ({interface.stage})"),
        ("axes", described(variant.axes)),
        ("local size", "{} x {} x {}".format(*variant.local_size)),
        ("tile", "{} x {} x {}".format(*variant.tile) + (f", {variant.fold} folds into z" if variant.fold else "")),
        ("shared bytes", variant.shared_bytes),
        ("needs", ", ".join(["Vulkan {}.{}".format(*needs.vulkan), *wanted])),
    ]
    for b in interface.bindings:
        names = " or ".join((b.name, *b.aliases))
        rows.append(
            (f"binding {b.set}.{b.binding}", f"{names}: {b.element} {b.kind}, {b.access if b.used else 'unused'}")
        )
    for member in interface.push_constants:
        rows.append(
            (f"push at {member.offset}", f"{member.name}: {member.type}{''.join(f'[{n}]' for n in member.shape)}")
        )
    for c in interface.constants:
        rows.append(
            (f"constant {c.id}", f"{c.name or '(unnamed)'}: {c.type} = {variant.constants.get(c.name, c.default)}")
        )
    print_table(("variant", variant.name), rows)
