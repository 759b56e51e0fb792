"""Reads device profiles: Vulkan Profiles JSON, which `vulkaninfo --json` writes, and the built-in ones."""

import contextlib
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tomli

from shadergen.base.errors import ShadergenError, listed, suggest
from shadergen.targets._target import Target, describe

# VkPhysicalDeviceSubgroupProperties names two members otherwise than Vulkan 1.1's own struct.
_RENAMED = {"supportedOperations": "subgroupSupportedOperations", "supportedStages": "subgroupSupportedStages"}


class ProfileError(ShadergenError):
    """A profile that cannot be found or understood."""


class _Capabilities(msgspec.Struct):
    features: dict[str, dict[str, Any]] = {}
    properties: dict[str, dict[str, Any]] = {}
    extensions: dict[str, Any] = {}
    queueFamiliesProperties: list[dict[str, dict[str, Any]]] = []


class _Profile(msgspec.Struct, rename="kebab"):
    api_version: str = "1.0"
    label: str = ""
    capabilities: list[str | list[str]] = []
    profiles: list[str] = []

    @property
    def vulkan(self) -> tuple[int, int]:
        if not (found := re.match(r"\s*(\d{1,3})\.(\d{1,3})", self.api_version)):
            raise ValueError(f"api-version {self.api_version!r} is not a version")
        return int(found[1]), int(found[2])


class _File(msgspec.Struct):
    capabilities: dict[str, _Capabilities]
    profiles: dict[str, _Profile]


@dataclass
class _Report:
    features: dict[str, bool] = field(default_factory=dict)
    extensions: set[str] = field(default_factory=set)
    properties: dict[str, Any] = field(default_factory=dict)
    queue_families: list[dict[str, Any]] = field(default_factory=list)

    def add(self, block: _Capabilities) -> None:
        """Every block holds at once, so of two values for a limit the stronger stands."""
        self.extensions.update(block.extensions)
        self.queue_families += [dict(_members(family)) for family in block.queueFamiliesProperties]
        for name, value in _members(block.features):
            self.features[name] = self.features.get(name, False) or value in (True, "true", "VK_TRUE")
        for name, value in _members(block.properties):
            name = _RENAMED.get(name, name)
            self.properties[name] = _stronger(self.properties.get(name), value)


def _members(structs: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in structs.items():
        if isinstance(value, dict) and "width" in value:  # an extent
            value = {f"{name}.{axis}": size for axis, size in value.items()}
        yield from _members(value) if isinstance(value, dict) else [(name, value)]


def _stronger(old: Any, new: Any) -> Any:
    if isinstance(old, list) and isinstance(new, list):
        flags = any(isinstance(item, str) for item in old + new) or len(old) != len(new)
        return old + new if flags else list(map(_stronger, old, new))
    return max(old, new) if isinstance(old, int) and isinstance(new, int) else new


def _builtin_table() -> dict[str, dict[str, Any]]:
    return tomli.loads(Path(__file__).with_name("builtin.toml").read_text(encoding="utf-8"))


def builtin_names() -> list[str]:
    return [name for name, entry in _builtin_table().items() if "label" in entry]


class Profile(NamedTuple):
    target: Target
    properties: Mapping[str, Any]  # all that the profile states, by member name and as it wrote them
    queue_families: Sequence[Mapping[str, Any]] = ()


def read_profile(reference: str) -> Target:
    return read_whole_profile(reference).target


def read_whole_profile(reference: str) -> Profile:
    """A built-in name, a file, or FILE#NAME for one of the profiles in a file."""
    if not Path(reference).is_file() and reference.lower() in builtin_names():
        return _builtin(reference.lower())
    file, _, wanted = (reference, "", "") if Path(reference).is_file() else reference.rpartition("#")
    if not Path(file).is_file():
        raise ProfileError(
            f"{reference!r} is neither a file nor a built-in profile", hint=suggest(reference, builtin_names())
        )
    try:
        return _from_file(_read(Path(file)), wanted, file)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        hint = "`vulkaninfo --json` writes one, named VP_VULKANINFO_*.json; its plain text output will not do"
        raise ProfileError(f"not a Vulkan Profiles file: {error}", path=file, hint=hint) from None


def _read(path: Path) -> _File:
    """`json` reads bytes in any Unicode encoding, such as the UTF-16 of PowerShell's `>`."""
    return msgspec.convert(json.loads(path.read_bytes()), _File)


def _holder_of(profile: str, beside: Path) -> _File | None:
    """Khronos and Android publish a profile and its base as separate files of one folder."""
    for path in sorted(beside.parent.glob("*.json")):
        with contextlib.suppress(OSError, ValueError, RecursionError, msgspec.ValidationError):
            if profile in (file := _read(path)).profiles:
                return file
    return None


def _builtin(name: str) -> Profile:
    table = _builtin_table()
    base = table.get(table[name].get("like", ""), {})
    entry = base | table[name]
    features = dict.fromkeys(f"{base.get('features', '')} {entry.get('features', '')}".split(), True)
    properties = entry | {"subgroupSupportedOperations": entry.get("subgroup", "").split()}
    target = describe(entry["label"], tuple(entry["vulkan"]), features, entry.get("extensions", ()), properties)
    # It is a device of our own making, so it leaves nothing open.
    return Profile(msgspec.structs.replace(target, stated=None), properties)


def _from_file(file: _File, wanted: str, path: str) -> Profile:
    if not file.profiles:
        raise ValueError("it holds no profile")
    if wanted and wanted not in file.profiles:
        raise ProfileError(f"there is no profile {wanted!r}", path=path, hint=suggest(wanted, file.profiles))
    name = wanted or min(file.profiles, key=lambda name: (file.profiles[name].vulkan, name))
    if not wanted and len(file.profiles) > 1:
        others = listed(other for other in file.profiles if other != name)
        logging.getLogger("shadergen").warning("shadergen: using %s, the oldest; add #NAME for %s", name, others)
    report, chain, profile = _Report(), [name], file.profiles[name]
    for link in chain:
        if not (holder := file if link in file.profiles else _holder_of(link, Path(path))):
            message = f"{name} builds on the profile {link!r}, which is neither in this file nor in one beside it"
            raise ProfileError(message, path=path)
        file = holder
        chain += [base for base in file.profiles[link].profiles if base not in chain]
        for entry in file.profiles[link].capabilities:
            # Of a list of alternatives, a device has only one, so none of them can be counted on.
            for block in [entry] if isinstance(entry, str) else entry if len(entry) == 1 else ():
                if block not in file.capabilities:
                    raise ValueError(f"there are no capabilities named {block!r}")
                report.add(file.capabilities[block])
    label = str(report.properties.get("deviceName") or profile.label or name)
    target = describe(label, profile.vulkan, report.features, report.extensions, report.properties)
    return Profile(target, report.properties, report.queue_families)
