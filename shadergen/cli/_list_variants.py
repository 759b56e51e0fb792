"""shadergen list-variants"""

import argparse
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shadergen.base.errors import SelectionError, counted, suggest
from shadergen.cli._common import CommandProject, add_device, add_project, print_json, print_table
from shadergen.manifest import Manifest, Variant, described, label
from shadergen.spec import Excluded, ProjectLayout, plan

if TYPE_CHECKING:  # a plain list needs no target
    from shadergen.targets import Target

Entry = dict[str, Any]


def _condition(text: str) -> tuple[str, list[str]]:
    name, equals, values = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("must be NAME=VALUE")
    return name.strip(), [value.strip().lower() for value in values.split(",")]


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    add = parser.add_argument
    add("--axis", type=_condition, action="append", default=[], metavar="NAME=V[,V]", help="keep these values")
    add("--excluded", action="store_true", help="also show what `where` ruled out, and why")
    add("--sizes", action="store_true", help="show which axis values cost the bytes")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--profile", metavar="P", help="a vulkaninfo --json file or a built-in name")
    add_device(target)
    add("--shape-class", metavar="CLASS", help="with --profile or --device: select for this class")


def run(args: argparse.Namespace) -> int:
    command, target = CommandProject(args), _target(args)
    project = command.layout
    document: dict[str, Any] = {}
    excluded: list[Excluded] | None = [] if args.excluded else None
    needs_build = target or args.sizes
    variants: Sequence[Any] = plan(project, args.globs, excluded) if args.excluded or not needs_build else ()
    entries = [_entry(variant, variant.kernel.name) for variant in variants]
    if needs_build:
        result = command.update()
        entries = [_entry(variant, variant.kernel) for variant in result.variants]
        for entry, variant in zip(entries, result.variants, strict=True) if args.sizes else ():
            entry.update(bytes=(project.out / variant.spirv).stat().st_size, module=variant.spirv)
        if target:
            document["device"] = target.name
            refusals = _emulator_refusals(result.manifest, project) if args.device and _is_emulated(args.device) else {}
            _add_fit(entries, result.variants, result.manifest, target, project, args.shape_class, refusals)
    _check_conditions(args.axis, entries)
    document["variants"] = [entry for entry in entries if _holds(args.axis, entry["axes"] | entry["constants"])]
    if excluded is not None:
        kernels = {entry["kernel"] for entry in entries} | set(args.globs)
        document["excluded"] = [
            e for e in excluded if _holds(args.axis, e.values) and (e.kernel in kernels or not args.globs)
        ]
    if args.sizes:
        document["sizes"] = _sizes(document["variants"])
    (print_json if args.json else _print)(document)
    return 0


def _entry(variant: Variant, kernel: str) -> Entry:
    return {"name": variant.name, "kernel": kernel, "axes": variant.axes, "constants": variant.constants}


def _target(args: argparse.Namespace) -> "Target | None":
    if args.profile:
        from shadergen.targets import read_profile

        return read_profile(args.profile)
    if args.device:
        from shadergen.base.workers import Pool
        from shadergen.runtime import DeviceChoice

        with Pool(1) as pool:
            return DeviceChoice(args.device, args.toolchain).describe(pool)
    return None


def _is_emulated(selector: str) -> bool:
    from shadergen.runtime import EMULATED

    return selector.strip().lower().startswith(EMULATED)


def _emulator_refusals(manifest: Manifest, project: ProjectLayout) -> dict[str, str]:
    """By variant, why the emulator cannot run it."""
    from shadergen.emulator import Unsupported, require_support
    from shadergen.manifest import read_module

    reasons = {}
    for digest, variant in {variant.sha256: variant for variant in manifest.variants}.items():
        try:
            require_support(read_module(project.out, variant))
        except Unsupported as error:
            reasons[digest] = error.message
    return {variant.name: reasons[variant.sha256] for variant in manifest.variants if variant.sha256 in reasons}


def _add_fit(
    entries: list[Entry],
    variants: Sequence[Variant],
    manifest: Manifest,
    target: "Target",
    project: ProjectLayout,
    shape_class: str | None,
    refusals: Mapping[str, str],
) -> None:
    from shadergen.targets import (
        TUNING_FILE,
        best,
        left_to_host,
        ranked,
        read_winners,
        requests,
        tuned_names,
        unmet_requirements,
    )

    winners = read_winners(project.out / TUNING_FILE)
    selected = set()
    for group in requests(manifest, manifest.variants).values():
        tuned = tuned_names(winners, target, shape_class, group)
        taken = [variant for variant in group if variant.name not in refusals]
        if taken and (chosen := best(manifest, ranked(manifest, taken, target, shape_class, tuned), target)):
            selected.add(chosen.name)
    for entry, variant in zip(entries, variants, strict=True):
        reasons = [refusals[variant.name]] if variant.name in refusals else []
        reasons += unmet_requirements(manifest, variant, target)
        entry.update(runs=not reasons, reasons=reasons, selected=variant.name in selected)
        if left_to_host(variant):
            entry.update(
                depends_on_host=variant.depends_on_host, condition=f"the host's constants set {left_to_host(variant)}"
            )


def _check_conditions(conditions: Sequence[tuple[str, list[str]]], entries: Sequence[Entry]) -> None:
    for name, wanted in conditions:
        rows = [entry["axes"] | entry["constants"] for entry in entries]
        if not (known := dict.fromkeys(label(row[name]).lower() for row in rows if name in row)):
            hint = suggest(name, {key for row in rows for key in row})
            raise SelectionError(f"no variant has an axis or constant {name!r}", hint=hint)
        for value in wanted:
            if value not in known:
                raise SelectionError(f"no variant has {name}={value}", hint=suggest(value, known))


def _holds(conditions: Sequence[tuple[str, list[str]]], values: Mapping[str, Any]) -> bool:
    return all(name in values and label(values[name]).lower() in wanted for name, wanted in conditions)


def _sizes(entries: Sequence[Entry]) -> list[Entry]:
    """For each value, the bytes that dropping it would save: those of the modules that only it uses."""
    sizes = []
    for kernel, group in itertools.groupby(entries, key=lambda entry: entry["kernel"]):
        own = list(group)
        size = {entry["module"]: entry["bytes"] for entry in own}
        sizes.append({"kernel": kernel, "axis": None, "value": None, "variants": len(own), "bytes": sum(size.values())})
        for axis in own[0]["axes"]:
            for value in dict.fromkeys(label(entry["axes"][axis]) for entry in own):
                others = [entry["module"] for entry in own if label(entry["axes"][axis]) != value]
                saved = sum(size[module] for module in size.keys() - set(others))
                sizes.append(
                    {"kernel": kernel, "axis": axis, "value": value, "variants": len(own) - len(others), "bytes": saved}
                )
    return sizes


def _print(document: dict[str, Any]) -> None:
    entries = document["variants"]
    for _, group in itertools.groupby(entries, key=lambda entry: entry["kernel"]):
        own = list(group)
        names = list(dict.fromkeys(name for entry in own for name in (*entry["axes"], *entry["constants"])))
        rows = [_row(entry, names) for entry in own]
        print_table([heading for heading, _ in rows[0]], ([cell for _, cell in row] for row in rows))
        print()
    if "sizes" in document:
        print_table(
            ("kernel", "value", "variants", "bytes that only these use"),
            (
                (s["kernel"], f"{s['axis']}={s['value']}" if s["axis"] else "(all)", s["variants"], f"{s['bytes']:11,}")
                for s in document["sizes"]
            ),
        )
        print()
    summary = counted(len(entries), "variant")
    if document.get("excluded"):
        print_table(
            ("kernel", "excluded", "fails"), ((e.kernel, described(e.values), e.where) for e in document["excluded"])
        )
        print()
    if "excluded" in document:
        summary += f", {len(document['excluded']):,} excluded"
    if "device" in document:
        depending = sum(entry["runs"] and "condition" in entry for entry in entries)
        summary += f", of which {sum(entry['runs'] for entry in entries) - depending:,} run on {document['device']}"
        summary += f", and {depending:,} may, depending on the host's constants" * bool(depending)
    print(summary)


def _row(entry: Entry, names: Sequence[str]) -> list[tuple[str, str]]:
    """Each column's heading and cell."""
    row = [(entry["kernel"], entry["name"])]
    row += [(name, label((entry["axes"] | entry["constants"]).get(name, ""))) for name in names]
    if "bytes" in entry:
        row.append(("bytes", f"{entry['bytes']:,}"))
    if "runs" in entry:
        fits = "yes, selected" if entry["selected"] else "yes"
        if "condition" in entry:
            fits = f"depends: {entry['condition']}" + ", selected" * entry["selected"]
        row.append(("runs", fits if entry["runs"] else "no: " + "; ".join(entry["reasons"])))
    return row
