"""Instances, the physical device's queries, and logical devices."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from shadergen.driver._calls import Driver, Refusal, chain, command, enumerate_into, ffi, items, vk
from shadergen.driver._queues import Queue
from shadergen.targets import COMPONENT_TYPES, FEATURES, NEWEST_VULKAN

_QUEUES = 4
_INSTANCE_EXTENSIONS = ["VK_KHR_get_physical_device_properties2"]
_FEATURE_STRUCTS = {type: members.split() for _, structs in FEATURES.values() for type, members in structs}
_CORE_FEATURES = [name for name, _ in ffi.typeof("VkPhysicalDeviceFeatures").fields]


class Instance:
    def __init__(self) -> None:
        self.physical = object()


class Device:
    def __init__(self, enabled: set[str]) -> None:
        self.enabled, self.is_blocked, self.allocations = enabled, False, 0
        self.queues = [Queue(self) for _ in range(_QUEUES)]
        self.addressable: dict[int, Any] = {}  # the buffers that have an address, by its number


@command("CreateInstance")
def _create_instance(d: Driver, info: Any, allocator: Any, out: Any) -> None:
    out[0] = d.handle("Instance", Instance())


@command("DestroyInstance", "DestroyDevice")
def _destroy(d: Driver, object: Any, allocator: Any) -> None:
    d.forget(object)


@command("EnumerateInstanceVersion")
def _version(d: Driver, out: Any) -> None:
    out[0] = 1 << 22 | NEWEST_VULKAN[1] << 12


def _put_extension(out: Any, name: str) -> None:
    out.extensionName, out.specVersion = name.encode(), 2  # none of ours changed for compute after its second version


@command("EnumerateInstanceExtensionProperties")
def _instance_extensions(d: Driver, layer: Any, count: Any, out: Any) -> int:
    return enumerate_into(count, out, _INSTANCE_EXTENSIONS, _put_extension)


@command("EnumerateDeviceExtensionProperties")
def _device_extensions(d: Driver, physical: Any, layer: Any, count: Any, out: Any) -> int:
    return enumerate_into(count, out, d.properties.extensions, _put_extension)


@command("EnumeratePhysicalDevices")
def _physical_devices(d: Driver, instance: Instance, count: Any, out: Any) -> int:
    def put(at: Any, handle: Any) -> None:
        at[0] = handle

    return enumerate_into(count, out, [d.handle("PhysicalDevice", instance.physical)], put)


@command("EnumeratePhysicalDeviceGroups")
def _groups(d: Driver, instance: Instance, count: Any, out: Any) -> int:
    def put(group: Any, handle: Any) -> None:
        group.physicalDeviceCount, group.physicalDevices[0], group.subsetAllocation = 1, handle, False

    return enumerate_into(count, out, [d.handle("PhysicalDevice", instance.physical)], put)


def _flags(struct: Any) -> Iterator[tuple[str, Any]]:
    """Each feature in the chain that extends a struct, with a pointer to its flag."""
    for name, link in chain(struct):
        if name == "PhysicalDeviceFeatures2":
            yield from _core_flags(ffi.addressof(link, "features"))
        elif link.sType in _FEATURE_STRUCTS or (name.startswith("PhysicalDevice") and "Features" in name):
            members = _FEATURE_STRUCTS.get(link.sType) or [field for field, _ in ffi.typeof(link).item.fields[2:]]
            first = ffi.cast("VkBool32 *", ffi.cast("VkBaseOutStructure *", link) + 1)
            yield from ((member, first + n) for n, member in enumerate(members))


def _core_flags(features: Any) -> Iterator[tuple[str, Any]]:
    return ((name, ffi.cast("VkBool32 *", features) + n) for n, name in enumerate(_CORE_FEATURES if features else ()))


@command("GetPhysicalDeviceFeatures")
def _features(d: Driver, physical: Any, out: Any) -> None:
    for name, flag in _core_flags(out):
        flag[0] = name in d.properties.target.features


@command("GetPhysicalDeviceFeatures2")
def _features2(d: Driver, physical: Any, out: Any) -> None:
    for name, flag in (*_core_flags(ffi.addressof(out, "features")), *_flags(out)):
        flag[0] = name in d.properties.target.features


def _number(value: Any, type: Any) -> float:
    """Profiles write numbers, numbers in strings, the names of constants, and lists of flags."""
    if isinstance(value, list):
        return sum({int(_number(flag, type)) for flag in value})
    if isinstance(value, str) and value.startswith("VK_"):
        with contextlib.suppress(AttributeError):  # it may be newer than our declarations
            return int(ffi.integer_const(value))
        return 0
    try:
        number = value if isinstance(value, int) else float({"true": 1, "false": 0}.get(value, value))
    except (TypeError, ValueError):
        return 0
    if type.cname == "float":
        return number
    return min(int(number), 2 ** (8 * ffi.sizeof(type)) - 1) if type.cname.startswith(("u", "size")) else int(number)


def _fill(struct: Any, values: Mapping[str, Any]) -> None:
    for name, field in ffi.typeof(struct).item.fields:
        type, value = field.type, values.get(name, 0)
        if type.kind == "struct":
            _fill(ffi.addressof(struct, name), values)
        elif type.kind == "array" and type.item.cname == "char":
            setattr(struct, name, str(value or "").encode(errors="replace")[: type.length - 1])
        elif type.kind == "array" and type.item.kind == "primitive":
            given = [*(value if isinstance(value, list | tuple) else ()), *[0] * type.length][: type.length]
            setattr(struct, name, [_number(item, type.item) for item in given])
        elif type.kind in ("primitive", "enum") and name != "sType":
            setattr(struct, name, _number(value, type))


@command("GetPhysicalDeviceProperties")
def _properties(d: Driver, physical: Any, out: Any) -> None:
    _fill(out, d.properties.values)


@command("GetPhysicalDeviceProperties2")
def _properties2(d: Driver, physical: Any, out: Any) -> None:
    for struct in (out, *(link for name, link in chain(out) if name.startswith("PhysicalDevice"))):
        _fill(struct, d.properties.values)


def _put_family(out: Any, _: object) -> None:
    out.queueFlags, out.queueCount = vk.QUEUE_COMPUTE_BIT | vk.QUEUE_TRANSFER_BIT, _QUEUES
    out.timestampValidBits, out.minImageTransferGranularity = 64, (1, 1, 1)


@command("GetPhysicalDeviceQueueFamilyProperties")
def _families(d: Driver, physical: Any, count: Any, out: Any) -> None:
    enumerate_into(count, out, [None], _put_family)


@command("GetPhysicalDeviceQueueFamilyProperties2")
def _families2(d: Driver, physical: Any, count: Any, out: Any) -> None:
    enumerate_into(count, out, [None], lambda at, _: _put_family(at.queueFamilyProperties, None))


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
    "GetPhysicalDeviceToolProperties",
    "EnumerateDeviceLayerProperties",
)
def _empty_list(d: Driver, *arguments: Any) -> None:
    """Each of these commands ends with a count and an array."""
    arguments[-2][0] = 0


@command(*(f"GetPhysicalDeviceExternal{kind}Properties" for kind in ("Buffer", "Fence", "Semaphore")))
def _nothing_external(d: Driver, physical: Any, info: Any, out: Any) -> None:
    _fill(out, {})


@command("CreateDevice")
def _create_device(d: Driver, physical: Any, info: Any, allocator: Any, out: Any) -> None:
    for name in map(ffi.string, items(info.ppEnabledExtensionNames, info.enabledExtensionCount)):
        if name.decode() not in d.properties.extensions:
            raise Refusal(vk.ERROR_EXTENSION_NOT_PRESENT, f"the emulated device does not offer {name.decode()}")
    enabled = {name for name, flag in (*_core_flags(info.pEnabledFeatures), *_flags(info)) if flag[0]}
    if lacking := sorted(enabled - d.properties.target.features):
        raise Refusal(vk.ERROR_FEATURE_NOT_PRESENT, f"the emulated device does not offer {', '.join(lacking)}")
    out[0] = d.handle("Device", Device(enabled))


@command("GetDeviceQueue")
def _queue(d: Driver, device: Device, family: int, index: int, out: Any) -> None:
    out[0] = d.handle("Queue", device.queues[index])


@command("GetDeviceQueue2")
def _queue2(d: Driver, device: Device, info: Any, out: Any) -> None:
    _queue(d, device, info.queueFamilyIndex, info.queueIndex, out)
