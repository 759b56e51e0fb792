"""shadergen list-variants"""

import argparse
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shadergen.base.errors import SelectionError, counted, suggest
from shadergen.cli._common import CommandProject, add_device, add_project, print_json, print_table
from shadergen.manifest import Manifest, Variant, described, label
from shadergen.spec import Excluded, plan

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
    target.add_argument(
        "--profile", action="append", metavar="P", help="a vulkaninfo --json file or a built-in name; repeatable"
    )
    add_device(target)
    add("--shape-class", metavar="CLASS", help="with --profile or --device: select for this class")


def run(args: argparse.Namespace) -> int:
    command, targets = CommandProject(args), _targets(args)
    project = command.layout
    document: dict[str, Any] = {}
    excluded: list[Excluded] | None = [] if args.excluded else None
    needs_build = targets or args.sizes
    variants: Sequence[Any] = plan(project, args.globs, excluded) if args.excluded or not needs_build else ()
    entries = [_entry(variant, variant.kernel.name) for variant in variants]
    if needs_build:
        result = command.update()
        entries = [_entry(variant, variant.kernel) for variant in result.variants]
        for entry, variant in zip(entries, result.variants, strict=True) if args.sizes else ():
            entry.update(bytes=(project.out / variant.spirv).stat().st_size, module=variant.spirv)
        if targets:
            _add_fits(entries, result.manifest, project.out, targets, args)
    _check_conditions(args.axis, entries)
    document["variants"] = [entry for entry in entries if _holds(args.axis, entry["axes"] | entry["constants"])]
    if len(targets) > 1:
        document["devices"] = {reference: target.name for reference, target in targets.items()}
        document["never_selected"] = [entry["name"] for entry in document["variants"] if not _is_ever_selected(entry)]
    elif targets:
        (document["device"],) = (target.name for target in targets.values())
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


def _targets(args: argparse.Namespace) -> dict[str, "Target"]:
    """By the name that the command line gives each."""
    if args.profile:
        from shadergen.targets import read_profile

        return {reference: read_profile(reference) for reference in args.profile}
    if args.device:
        from shadergen.base.workers import Pool
        from shadergen.runtime import DeviceChoice

        with Pool(1) as pool:
            return {args.device: DeviceChoice(args.device, args.toolchain).describe(pool)}
    return {}


def _add_fits(
    entries: Sequence[Entry],
    manifest: Manifest,
    folder: Path,
    targets: Mapping[str, "Target"],
    args: argparse.Namespace,
) -> None:
    from shadergen.cli._fits import emulator_refusals, fits

    for reference, target in targets.items():
        refusals = emulator_refusals(manifest, folder) if args.device and target.is_emulated else {}
        found = fits(manifest, folder, target, args.shape_class, refusals)
        for entry in entries:
            if len(targets) > 1:
                entry.setdefault("profiles", {})[reference] = found[entry["name"]]
            else:
                entry.update(found[entry["name"]])


def _is_ever_selected(entry: Entry) -> bool:
    return any(fit["selected"] or "selected_for" in fit or "fallback" in fit for fit in entry["profiles"].values())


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
    if "devices" in document:
        _print_profiles(document)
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
    if "devices" in document:
        summary += f", of which {len(entries) - len(document['never_selected']):,} are selected on some profile"
    print(summary)


def _print_profiles(document: dict[str, Any]) -> None:
    """What does not fit in the table's cells."""
    for reference, device in document["devices"].items():
        own = [entry["profiles"][reference] for entry in document["variants"]]
        print(f"{reference}: {sum(fit['runs'] for fit in own):,} of {len(own):,} run on {device}")
        for reason, count in Counter(reason for fit in own for reason in fit["reasons"]).items():
            print(f"  {counted(count, 'variant')}: {reason}")
    if never := document["never_selected"]:
        print("\nselected on none of these profiles:", *never, sep="\n  ")
    print()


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
    return row + [(reference, _cell(fit)) for reference, fit in entry.get("profiles", {}).items()]


def _cell(fit: Entry) -> str:
    if not fit["runs"]:
        return "no"
    if fit["selected"] or "selected_for" in fit:
        word = "selected" if fit["selected"] else "selected for " + ", ".join(fit["selected_for"])
    else:
        word = "fallback" if "fallback" in fit else "runs"
    return word + " (depends)" * ("condition" in fit)
