"""The queries for a physical device's features, properties, queues and matrices."""

import contextlib
import struct
from collections.abc import Mapping
from typing import Any

from shadergen.driver._calls import Driver, chain, command, enumerate_into, extension, ffi, vk
from shadergen.driver._journal import Declined
from shadergen.driver._registry import REGISTRY
from shadergen.driver.commands._devices import CORE_FEATURES, feature_flags
from shadergen.targets import COMPONENT_TYPES

_HEADER_BYTES = 16  # sType and pNext
_MEDIUM_PRIORITY = 256


@command("GetPhysicalDeviceFeatures")
def _features(d: Driver, physical: Any, out: Any) -> None:
    ffi.cast("VkBool32 *", out)[0 : len(CORE_FEATURES)] = [n in d.properties.target.features for n in CORE_FEATURES]


@command("GetPhysicalDeviceFeatures2")
def _features2(d: Driver, physical: Any, out: Any) -> None:
    """Two extensions may give their features the same name, so a struct counts only if what provides it is offered."""
    for link in (out, *chain(out)):
        if known := REGISTRY.features.get(link.sType):
            names, flags = known.members.split(), feature_flags(link)
            is_offered = not d.properties.providers.isdisjoint(known.providers)
            flags[0 : len(names)] = answers = [is_offered and n in d.properties.target.features for n in names]
            if not any(answers):
                d.observer.note(Declined(names[0], is_refusal=False))


def _number(value: Any) -> float:
    """Profiles write numbers, numbers in strings, the names of constants, and lists of flags."""
    if isinstance(value, list):
        return sum({int(_number(flag)) for flag in value})
    if isinstance(value, str) and value.startswith("VK_"):
        with contextlib.suppress(AttributeError):  # it may be newer than our declarations
            return int(ffi.integer_const(value))
        return 0
    with contextlib.suppress(TypeError, ValueError):
        return value if isinstance(value, int) else float({"true": 1, "false": 0}.get(value, value))
    return 0


def _packed(value: Any, format: str) -> bytes:
    """What is too large for its member becomes the most that fits."""
    count, code = int(format[:-1] or 1), format[-1]
    if code == "s":
        return str(value or "").encode(errors="replace")[: count - 1].ljust(count, b"\0")
    given = [value] if count == 1 else [*(value if isinstance(value, list | tuple) else ()), *[0] * count][:count]
    numbers, most = list(map(_number, given)), 2 ** (8 * struct.calcsize(code) - code.islower()) - 1
    return struct.pack(format, *(numbers if code in "fd" else (int(min(number, most)) for number in numbers)))


def _fill(address: Any, type: int, values: Mapping[str, Any]) -> None:
    start = ffi.cast("char *", address)
    for member in REGISTRY.properties[type].members.split():
        name, offset, format = member.split(":")
        data = _packed(values.get(name, 0), format)
        ffi.memmove(start + int(offset), data, len(data))


@command("GetPhysicalDeviceProperties")
def _properties(d: Driver, physical: Any, out: Any) -> None:
    as_second_version = ffi.cast("char *", out) - _HEADER_BYTES
    _fill(as_second_version, vk.STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, d.properties.values)


@command("GetPhysicalDeviceProperties2")
def _properties2(d: Driver, physical: Any, out: Any) -> None:
    _properties(d, physical, ffi.addressof(out, "properties"))
    for link in chain(out):
        if link.sType in REGISTRY.properties:
            _fill(link, link.sType, d.properties.values)


def _put_family(out: Any, family: tuple[int, int]) -> None:
    out.queueFlags, out.queueCount = family
    out.timestampValidBits, out.minImageTransferGranularity = 64, (1, 1, 1)


@command("GetPhysicalDeviceQueueFamilyProperties")
def _families(d: Driver, physical: Any, count: Any, out: Any) -> None:
    enumerate_into(count, out, d.properties.queue_families, _put_family)


@command("GetPhysicalDeviceQueueFamilyProperties2")
def _families2(d: Driver, physical: Any, count: Any, out: Any) -> None:
    def put(at: Any, family: tuple[int, int]) -> None:
        _put_family(at.queueFamilyProperties, family)
        if priorities := extension(at, "QueueFamilyGlobalPriorityProperties"):
            priorities.priorityCount, priorities.priorities[0] = 1, _MEDIUM_PRIORITY

    enumerate_into(count, out, d.properties.queue_families, put)


@command("GetPhysicalDeviceCooperativeMatrixPropertiesKHR")
def _matrices(d: Driver, physical: Any, count: Any, out: Any) -> int:
    codes = {name: code for code, name in COMPONENT_TYPES.items()}

    def put(at: Any, m: Any) -> None:
        at.MSize, at.NSize, at.KSize, at.saturatingAccumulation, at.scope = m.m, m.n, m.k, False, vk.SCOPE_SUBGROUP_KHR
        at.AType, at.BType, at.CType, at.ResultType = (codes[type] for type in (m.a, m.b, m.c, m.result))

    return enumerate_into(count, out, d.properties.matrices, put)


@command(
    "GetPhysicalDeviceSparseImageFormatProperties",
    "GetPhysicalDeviceSparseImageFormatProperties2",
    "GetImageSparseMemoryRequirements",
    "GetImageSparseMemoryRequirements2",
    "GetDeviceImageSparseMemoryRequirements",
    "GetPhysicalDeviceToolProperties",
    "GetPhysicalDeviceFragmentShadingRatesKHR",
    "GetPhysicalDeviceSupportedFramebufferMixedSamplesCombinationsNV",
    "GetPhysicalDevicePresentRectanglesKHR",
    "GetQueueCheckpointDataNV",
    "GetQueueCheckpointData2NV",
    "EnumerateDeviceLayerProperties",
)
def _empty_list(d: Driver, *arguments: Any) -> None:
    """Each of these commands ends with a count and an array."""
    arguments[-2][0] = 0


@command(
    *(f"GetPhysicalDeviceExternal{kind}Properties" for kind in ("Buffer", "Fence", "Semaphore")),
    "GetPhysicalDeviceMultisamplePropertiesEXT",
)
def _none_of_these(d: Driver, physical: Any, info: Any, out: Any) -> None:
    """Nothing can be shared with another device or process."""
    size = ffi.sizeof(out[0]) - _HEADER_BYTES
    ffi.memmove(ffi.cast("char *", out) + _HEADER_BYTES, bytes(size), size)
