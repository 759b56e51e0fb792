"""For list-variants: which variants a device runs, and which of them the runtime selects."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from shadergen.manifest import Manifest, Variant, read_module
from shadergen.targets import (
    TUNING_FILE,
    Target,
    left_to_host,
    ranked,
    read_winners,
    requests,
    tuned_names,
    unmet_requirements,
)


def emulator_refusals(manifest: Manifest, folder: Path) -> dict[str, str]:
    """By variant, why the emulator cannot run it."""
    from shadergen.emulator import Unsupported, require_support

    reasons = {}
    for digest, variant in {variant.sha256: variant for variant in manifest.variants}.items():
        try:
            require_support(read_module(folder, variant))
        except Unsupported as error:
            reasons[digest] = error.message
    return {variant.name: reasons[variant.sha256] for variant in manifest.variants if variant.sha256 in reasons}


def fits(
    manifest: Manifest, folder: Path, target: Target, shape_class: str | None, refusals: Mapping[str, str]
) -> dict[str, dict[str, Any]]:
    """By variant, its fields in the JSON. Without a `shape_class`, they also say which classes would select it."""
    winners = read_winners(folder / TUNING_FILE)
    found: dict[str, dict[str, Any]] = {}
    for variant in manifest.variants:
        reasons = [refusals[variant.name]] if variant.name in refusals else []
        reasons += unmet_requirements(manifest, variant, target)
        found[variant.name] = {"runs": not reasons, "reasons": reasons, "selected": False}
        if sizes := left_to_host(variant):
            condition = f"the host's constants set {sizes}"
            found[variant.name].update(depends_on_host=variant.depends_on_host, condition=condition)
    for (kernel, _), group in requests(manifest, manifest.variants).items():
        classes = [*manifest.kernels[kernel].prefer, *(w.shape_class for w in winners if w.kernel == kernel)]
        for wanted in [shape_class] if shape_class else dict.fromkeys([None, *classes]):
            ordered = ranked(manifest, group, target, wanted, tuned_names(winners, target, wanted, group))
            if not (running := [variant for variant in ordered if found[variant.name]["runs"]]):
                break
            first = found[running[0].name]
            if wanted == shape_class:
                first["selected"] = True
            elif not first["selected"]:
                first.setdefault("selected_for", []).append(wanted)
            for variant in _fallbacks(running):
                found[variant.name]["fallback"] = True
    return found


def _fallbacks(running: Sequence[Variant]) -> Iterator[Variant]:
    """Those that the runtime takes if the host's constants make each earlier one too large."""
    for earlier, variant in itertools.pairwise(running):
        if not left_to_host(earlier):
            return
        yield variant
