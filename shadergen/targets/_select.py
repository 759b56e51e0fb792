"""Chooses the variant for a request. The same code serves a live device and a profile."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from shadergen.base.errors import SelectionError, listed, suggest
from shadergen.manifest import Manifest, Rules, Variant, described, label, position, same
from shadergen.targets._fit import unmet_requirements
from shadergen.targets._target import Target


class _Point(Protocol):
    """A variant, built or only planned."""

    @property
    def axes(self) -> Mapping[str, Any]: ...
    @property
    def constants(self) -> Mapping[str, Any]: ...
    @property
    def listed(self) -> str | None: ...


def values_of(variant: _Point) -> dict[str, Any]:
    return {**variant.axes, **variant.constants}


def caller_names(rules: Rules) -> list[str]:
    """The names whose value the runtime may not choose."""
    return [name for name in rules.values if name not in rules.order and name not in rules.vendor_constants]


def foreign_constants(rules: Rules, variant: Variant, vendor: int) -> list[str]:
    """The variant's vendor constants that do not have this vendor's value."""
    return [
        name
        for name, rule in rules.vendor_constants.items()
        if name in variant.constants and variant.constants[name] != rule.vendors.get(vendor, rule.default)
    ]


def request_of(rules: Rules, variant: _Point) -> str:
    """What a caller must ask for to be offered this variant."""
    values = values_of(variant)
    # Variants that are listed outright differ in ways that only their names tell.
    own = {"variant": variant.listed} if variant.listed else {}
    return described(own | {name: values.get(name) for name in caller_names(rules)})


def requests(manifest: Manifest, variants: Iterable[Variant]) -> dict[tuple[str, str], list[Variant]]:
    """For each kernel and each choice that a caller must make, the variants that the runtime picks from."""
    groups = defaultdict(list)
    for variant in variants:
        groups[variant.kernel, request_of(manifest.kernels[variant.kernel], variant)].append(variant)
    return groups


def shard_of(manifest: Manifest, variants: Sequence[Variant], number: int, count: int) -> list[Variant]:
    """One of `count` shares, numbered from 1. The variants of a request stay together, as they must agree."""
    shares = [set[str]() for _ in range(min(count, len(variants)))]
    for rivals in sorted(requests(manifest, variants).values(), key=len, reverse=True):
        min(shares, key=len).update(variant.name for variant in rivals)
    return [variant for variant in variants if number <= len(shares) and variant.name in shares[number - 1]]


def ranked(
    manifest: Manifest,
    variants: Sequence[Variant],
    target: Target,
    shape_class: str | None = None,
    tuned: Sequence[str] = (),
) -> list[Variant]:
    """One request's variants, best first, whether they fit or not. `tuned` names winners, best first."""
    rules = manifest.kernels[variants[0].kernel]
    preferred = rules.prefer.get(shape_class or "", {})

    def rank(variant: Variant) -> tuple[int, ...]:
        values = values_of(variant)
        return (
            len(foreign_constants(rules, variant, target.vendor)),
            position(variant.name, tuned),
            *(position(values.get(name), order) for name, order in preferred.items()),
            *(position(values.get(name), rules.values.get(name, [])) for name in rules.order),
        )

    return sorted(variants, key=rank)


def best(manifest: Manifest, ordered: Iterable[Variant], target: Target) -> Variant | None:
    return next((variant for variant in ordered if not unmet_requirements(manifest, variant, target)), None)


def select(
    manifest: Manifest,
    variants: Sequence[Variant],
    keywords: Mapping[str, Any],
    target: Target,
    shape_class: str | None = None,
    tuned: Callable[[list[Variant]], Sequence[str]] = lambda _: (),
    unmet: Callable[[Variant], list[str]] | None = None,
) -> Variant:
    """The best of one kernel's `variants` that matches `keywords` and fits `target`.

    `unmet` gives a variant's unmet requirements, where the host's constants change them.
    """
    kernel, unmet = variants[0].kernel, unmet or (lambda variant: unmet_requirements(manifest, variant, target))
    matching = _matching(manifest.kernels[kernel], variants, keywords)
    reasons = {}
    for variant in ranked(manifest, matching, target, shape_class, tuned(matching)):
        reasons[variant.name] = unmet(variant)
        if not reasons[variant.name]:
            return variant
    asked = f" with {described(keywords)}" if keywords else ""
    raise SelectionError(f"no variant of {kernel}{asked} runs on {target.name}", hint=_nearest(reasons))


def _nearest(reasons: Mapping[str, list[str]]) -> str:
    """The variants that come nearest to fitting, with what they lack."""
    return "\n".join(
        f"{name}: {'; '.join(reasons[name])}" for name in sorted(reasons, key=lambda n: len(reasons[n]))[:4]
    )


def require_coverage(manifest: Manifest, target: Target) -> None:
    """Raise unless every choice that a caller must make leaves a variant that fits."""
    groups = requests(manifest, manifest.variants)
    reasons = {
        key: _nearest({v.name: unmet_requirements(manifest, v, target) for v in group})
        for key, group in groups.items()
        if not best(manifest, group, target)
    }
    for skipped in manifest.skipped:
        if (key := (skipped.kernel, skipped.request)) not in groups:
            reasons.setdefault(key, f"{skipped.name}: {skipped.reason}")
    gaps = [
        f"{kernel}{f' with {request}' if request else ''}:\n" + textwrap.indent(reason, "  ")
        for (kernel, request), reason in reasons.items()
    ]
    if gaps:
        raise SelectionError(
            f"{target.name} is left without a variant for {len(gaps)} of the caller's choices", hint="\n".join(gaps)
        )


def _matching(rules: Rules, variants: Sequence[Variant], keywords: Mapping[str, Any]) -> list[Variant]:
    kernel, known = variants[0].kernel, dict.fromkeys(name for v in variants for name in values_of(v))
    for name in keywords:
        if name not in known:
            raise SelectionError(f"{kernel} has no axis or constant {name!r}", hint=suggest(name, known))
    pinned = {name: value for name, value in keywords.items() if name not in rules.settable}

    def differences(variant: Variant) -> int:
        values = values_of(variant)
        return sum(not same(values.get(name), wanted) for name, wanted in pinned.items())

    matching = [variant for variant in variants if not differences(variant)]
    if not matching:
        nearest = sorted(variants, key=differences)[:4]
        shown = (f"{v.name} ({described({n: values_of(v).get(n) for n in pinned})})" for v in nearest)
        message = f"no variant of {kernel} with {described(pinned)} was generated"
        raise SelectionError(message, hint="the nearest are:\n" + "\n".join(f"  {text}" for text in shown))
    for name in caller_names(rules):
        if name not in pinned and len(left := dict.fromkeys(label(values_of(v).get(name)) for v in matching)) > 1:
            raise SelectionError(f"{kernel} needs a value for {name}", hint=f"it is one of: {listed(left)}")
    if len(left := dict.fromkeys(label(variant.listed) for variant in matching)) > 1:
        hint = f"ask for one by its name: {listed(variant.name for variant in matching)}"
        raise SelectionError(f"{kernel} lists its variants outright", hint=hint)
    return matching
