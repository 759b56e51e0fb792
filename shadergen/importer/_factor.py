"""Writes a kernel file in which what variants share stands once."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import tomli_w

from shadergen.spec import ENTRY_OUTPUT, SWITCHES

_DEFAULTS = {
    "target": "vulkan1.1", "optimize": True, "debug": False, "warnings_as_errors": False, "include_dirs": [],
    "output_format": "bin", "hlsl_compiler": "slang", "slang_flags": [], **dict.fromkeys(SWITCHES, False),
}  # fmt: skip
# A setting or a macro, as the TOML that gives it, such as (True, 'A_TYPE = "float"') for a macro.
Item = tuple[bool, str]
_COST_OF_A_USE = 12  # in characters


def kernel_file(template: str, variants: list[dict[str, Any]]) -> str:
    """What most variants share goes to the top. What several share becomes a set."""
    top: dict[str, Any] = {"template": template}
    has_debug = any(variant["debug"] for variant in variants)  # -g records the order of macros, which sets change
    for key in [key for key in variants[0] if key not in ("name", "output", "defines")]:
        values = [variant[key] for variant in variants]
        commonest = Counter(map(repr, values)).most_common(1)[0][0]
        # A variant cannot take back a key that has no default.
        shared = None if None in values else next(value for value in values if repr(value) == commonest)
        if shared != _DEFAULTS.get(key):
            top[key] = shared
        for variant in variants:
            if variant[key] == shared:
                del variant[key]
    usual = [variant for variant in variants if variant["output"] == f"{variant['name']}.spv"]
    if len(usual) > 1 and all(variant["output"] for variant in variants):
        top["output"] = ENTRY_OUTPUT
        for variant in usual:
            del variant["output"]
    entries = {variant.pop("name"): _items(variant) for variant in variants}
    everywhere = [
        item for item in next(iter(entries.values())) if item[0] and all(item in own for own in entries.values())
    ]
    entries = {name: [item for item in own if item not in everywhere] for name, own in entries.items()}
    sets, uses = ({}, {name: [] for name in entries}) if has_debug else _take_sets(entries)
    lines = [_pair(key, value) for key, value in top.items()] + _grouped(everywhere)
    rows = [
        _table([_pair("name", name), *[_pair("use", uses[name])] * bool(uses[name]), *_grouped(own)])
        for name, own in entries.items()
    ]
    lines += [f"variants = [{rows[0]}]"] if len(rows) == 1 else ["variants = [", *(f"    {row}," for row in rows), "]"]
    lines += ["", "[sets]", *(f"{name} = {_table(_grouped(items))}" for name, items in sets.items())] * bool(sets)
    return "\n".join(lines) + "\n"


def _pair(key: str, value: Any) -> str:
    if isinstance(value, list):
        return f"{key} = [{', '.join(_pair('k', item)[4:] for item in value)}]"
    return tomli_w.dumps({key: value}).rstrip("\n")


def _table(pairs: Iterable[str]) -> str:
    return f"{{ {', '.join(pairs)} }}"


def _items(variant: dict[str, Any]) -> list[Item]:
    settings = [(False, _pair(key, value)) for key, value in variant.items() if key != "defines" and value is not None]
    return settings + [(True, _pair(name, text)) for name, text in variant["defines"].items()]


def _grouped(items: list[Item]) -> list[str]:
    macros = [text for is_macro, text in items if is_macro]
    return [text for is_macro, text in items if not is_macro] + [f"defines = {_table(macros)}"] * bool(macros)


def _take_sets(entries: dict[str, list[Item]]) -> tuple[dict[str, list[Item]], dict[str, list[str]]]:
    """Moves into a set, again and again, the items whose sharing saves the most text."""
    sets: dict[str, list[Item]] = {}
    uses: dict[str, list[str]] = {name: [] for name in entries}
    while True:
        users: dict[Item, list[str]] = {}
        for name, own in entries.items():
            for item in own:
                users.setdefault(item, []).append(name)
        candidates = [
            ([item for item in entries[names[0]] if all(item in entries[name] for name in names)], names)
            for names in dict.fromkeys(map(tuple, users.values()))
        ]
        items, names = max(candidates, key=_saving, default=([], ()))
        if len(items) < 2 or _saving((items, names)) < 100:
            break
        sets[label := _label(items, names, entries, sets)] = items
        for name in names:
            entries[name] = [item for item in entries[name] if item not in items]
            uses[name].append(label)
    return sets, uses


def _saving(candidate: tuple[list[Item], tuple[str, ...]]) -> int:
    items, names = candidate
    size = sum(len(text) + 2 for _, text in items)
    return (size - _COST_OF_A_USE) * len(names) - size if len(items) > 1 else 0


def _label(items: list[Item], names: tuple[str, ...], everyone: Iterable[str], taken: Iterable[str]) -> str:
    """The words that the users' names have and the fewest others do, or else the first macro and its value."""
    words = [word for word in dict.fromkeys(names[0].split("_")) if all(word in name.split("_") for name in names)]
    telling = [word for word in words if not all(word in name.split("_") for name in everyone)]
    stem = (
        "_".join(telling) or re.sub(r"\W+", "_", items[0][1].removesuffix(' = "1"'), flags=re.ASCII).strip("_").lower()
    )
    return next(label for n in range(1, 10**6) if (label := stem + f"_{n}" * (n > 1)) not in taken)
