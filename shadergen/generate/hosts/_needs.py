"""What a variant needs of a device, as rows that a host checks and enables without knowing their names."""

import enum
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from shadergen.manifest import Interface, Needs
from shadergen.targets import (
    FEATURES,
    NEWEST_VULKAN,
    STAGE_NAMES,
    STAGES,
    SUBGROUP_OPERATIONS,
    alternatives,
    is_core,
    layout_limits,
    uses_subgroups,
)

_REGISTRY = json.loads(Path(__file__).with_name("vulkan.json").read_bytes())
# The limits of VkPhysicalDeviceLimits that a `Source.LIMITS` way can read.
LIMITS = tuple(layout_limits(Interface("", "")))
# The structs that gather one version's features. Vulkan forbids chaining one together with a struct that it took in.
_VERSION_STRUCTS = [*FEATURES["1.2"][1], *FEATURES["1.3"][1], _REGISTRY["1.4"]]
# Beside Vulkan 1.2's struct, these may be enabled only together with further features.
_BETTER_AS_CORE = ("VK_EXT_descriptor_indexing", "VK_EXT_shader_viewport_index_layer")
# With the memory model on, any shader's atomics may need its device scope.
_COMPANIONS = {"vulkanMemoryModel": "vulkanMemoryModelDeviceScope", "variablePointers": "variablePointersStorageBuffer"}


class Source(enum.Enum):
    """Where a way's word is read from."""

    NOWHERE = enum.auto()
    CORE_FEATURES = enum.auto()
    FEATURES = enum.auto()
    PROPERTIES = enum.auto()
    LIMITS = enum.auto()


class Way(NamedTuple):
    """One way to meet a need, such as by a feature, an extension or a version.

    A device has it if it has the version and the extension, and the word, masked, is at least `least`. A word is a
    32-bit member of one of Vulkan's structs, counted from the one after pNext.
    """

    vulkan: int = 0
    extension: str = ""
    source: Source = Source.NOWHERE
    structure: int = 0  # the sType
    word: int = 0
    mask: int = 0xFFFFFFFF
    least: int = 1
    version_structure: int = 0  # the same feature in its version's struct, if it is in one
    version_word: int = 0

    @property
    def is_only_in_version_struct(self) -> bool:
        return self.source is Source.FEATURES and self.structure == self.version_structure


class Need(NamedTuple):
    """A device must have one of the ways. The first that it has is the one to enable."""

    name: str
    ways: tuple[Way, ...]


def api_version(vulkan: tuple[int, int]) -> int:
    return vulkan[0] << 22 | vulkan[1] << 12


def required(interface: Interface, needs: Needs) -> tuple[Need, ...]:
    """All that `unmet_requirements` checks, but for the subgroup size and the sizes that constants can change."""
    named = [way.removeprefix("extension:") for ways in alternatives(needs) for way in ways]
    rows = [Need("Vulkan {}.{}".format(*needs.vulkan), (Way(api_version(needs.vulkan)),))]
    for ways in alternatives(needs):
        name = " or ".join(way.replace("subgroup:", "subgroup operation:").replace(":", " ") for way in ways)
        rows.append(Need(name, tuple(row for way in ways for row in _ways(way, named))))
    if needs.subgroup_operations:
        stages = sum(1 << bit for bit, word in enumerate(STAGES) if STAGE_NAMES[word] == interface.stage)
        rows.append(Need(f"subgroup operations in the {interface.stage} stage", _property("supportedStages", stages)))
    rows += limits(layout_limits(interface) | dict(needs.limits))
    return (*rows, *(Need(name, ()) for name in needs.unknown))


def limits(wanted: Mapping[str, int]) -> Iterator[Need]:
    for name, value in wanted.items():
        ways = (Way(source=Source.LIMITS, word=LIMITS.index(name)),) if name in LIMITS else _property(name)
        if value:
            yield Need(f"{name} of {value}", tuple(way._replace(least=min(value, 2**32 - 1)) for way in ways))


def wished(needs: Needs, rows: Iterable[Need], *, has_wave: bool, robust: bool) -> tuple[Need, ...]:
    """What to enable as well, where the device has it, for a variant that needs `rows`."""
    wishes = [extension("VK_KHR_portability_subset")]  # a device that has it must be created with it
    wishes += [feature(_COMPANIONS[name]) for name in needs.features if name in _COMPANIONS]
    if has_wave or uses_subgroups(needs):
        wishes += [feature("subgroupSizeControl"), feature("computeFullSubgroups")]
    if robust:
        wishes.append(Need("robust access", feature("pipelineRobustness").ways + feature("robustBufferAccess").ways))
    extensions = (way.extension for need in (*rows, *wishes) for way in need.ways)
    dependencies = {name for own in extensions for name in _REGISTRY["dependencies"].get(own, ())}
    return (*wishes, *map(extension, sorted(dependencies)))


def feature(name: str) -> Need:
    return Need(f"feature {name}", _feature(name, ()))


def extension(name: str) -> Need:
    return Need(f"extension {name}", _extension(name))


def _ways(way: str, extensions: Collection[str]) -> tuple[Way, ...]:
    kind, _, name = way.partition(":")
    if kind == "vulkan":
        return (Way(api_version((1, int(name.rpartition(".")[2])))),)
    if kind == "subgroup":
        operation = _property("supportedOperations", 1 << SUBGROUP_OPERATIONS.index(name.upper()))
        return operation + (_feature("shaderSubgroupRotate", ()) if name == "rotate" else ())
    return _extension(name) if kind == "extension" else _feature(name, extensions)


@cache
def _extension(name: str) -> tuple[Way, ...]:
    """The extension comes before the version that took it in, as the host's instance may ask for an older version."""
    versions = [(1, minor) for minor in range(1, NEWEST_VULKAN[1] + 1) if is_core(name, (1, minor))]
    ways = Way(extension=name), *(Way(api_version(version)) for version in versions[:1])
    return ways[::-1] if name in _BETTER_AS_CORE else ways


def _feature(name: str, extensions: Collection[str]) -> tuple[Way, ...]:
    """Two extensions may each have a feature of this name. Then the one among `extensions` counts, or the usual one."""
    if name in _REGISTRY["core"]:
        return (Way(source=Source.CORE_FEATURES, word=_REGISTRY["core"].index(name)),)
    homes, gathered = _homes(name), [(type, names.split()) for type, names in _VERSION_STRUCTS]
    whole = next(((type, names.index(name)) for type, names in gathered if name in names), (0, 0))
    own = [home for home in homes if home[0].startswith("VK_")]
    own = [home for home in own if home[0] in extensions] or [home for home in own if FEATURES[home[0]][0]] or own
    found = [(way, type, word) for owner, type, word in own for way in _extension(owner)] or [
        (Way(api_version((1, int(owner[-1])))), type, word) for owner, type, word in homes
    ]
    return tuple(
        Way(way.vulkan, way.extension, Source.FEATURES, type, word, version_structure=whole[0], version_word=whole[1])
        for way, type, word in found
    ) or _property("quadOperationsInAllStages" if name == "subgroupQuadOperationsInAllStages" else name)


@cache
def _homes(feature: str) -> list[tuple[str, int, int]]:
    """The extension or version, the sType and the word of each struct that has the feature."""
    return [
        (owner, type, names.split().index(feature))
        for owner, (_, structs) in FEATURES.items()
        for type, names in structs
        if feature in names.split()
    ]


def _property(name: str, mask: int = 0xFFFFFFFF) -> tuple[Way, ...]:
    """There is no way to have one that our tables lack."""
    if name not in _REGISTRY["properties"]:
        return ()
    type, word = _REGISTRY["properties"][name]
    owner = "VK_EXT_mesh_shader" if "Mesh" in name else "VK_KHR_shader_float_controls" if "Float" in name else ""
    ways = _extension(owner) if owner else (Way(api_version((1, 1))),)
    return tuple(way._replace(source=Source.PROPERTIES, structure=type, word=word, mask=mask) for way in ways)
