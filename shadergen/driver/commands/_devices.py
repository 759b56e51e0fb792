"""Logical devices."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from shadergen.driver._calls import Driver, Refusal, chain, command, creates, ffi, ignored, items, text, vk
from shadergen.driver._journal import Reached
from shadergen.driver._registry import REGISTRY
from shadergen.driver.commands._queues import Queue, Scheduler

CORE_FEATURES = REGISTRY.features[vk.STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2].members.split()
_ALL_PEER_USES = 0b1111


class Device:
    def __init__(self, d: Driver, enabled: set[str], extensions: set[str]) -> None:
        self.enabled, self.allocations = enabled, 0
        self.providers = d.properties.providers.difference(d.properties.extensions) | extensions
        self.scheduler = Scheduler(d)
        self.queues = defaultdict[tuple[int, int], Queue](self.scheduler.new_queue)  # by family and index
        self.addressable: dict[int, Any] = {}  # the buffers that have an address, by its number


def feature_flags(link: Any) -> Any:
    return ffi.cast("VkBool32 *", ffi.cast("VkBaseOutStructure *", link) + 1)


def _enabled_features(info: Any) -> Iterator[str]:
    structs = [(CORE_FEATURES, ffi.cast("VkBool32 *", info.pEnabledFeatures))] * bool(info.pEnabledFeatures)
    for link in chain(info):
        if known := REGISTRY.features.get(link.sType):
            structs.append((known.members.split(), feature_flags(link)))
    return (name for names, flags in structs for n, name in enumerate(names) if flags[n])


def lacking_in_words(d: Driver, names: set[str]) -> str:
    """Of features or extensions that the device does not offer."""
    hidden, absent = sorted(names.intersection(d.properties.hidden)), sorted(names.difference(d.properties.hidden))
    reasons = [f"the GPU has {', '.join(hidden)}, but the emulator does not"] * bool(hidden)
    return "; ".join(reasons + [f"the device lacks {', '.join(absent)}"] * bool(absent))


def _refuse(d: Driver, code: int, lacking: set[str]) -> None:
    if lacking:
        raise Refusal(code, lacking_in_words(d, lacking))


@command("CreateDevice")
def _create_device(d: Driver, physical: Any, info: Any, allocator: Any, out: Any) -> None:
    extensions = set(map(text, items(info.ppEnabledExtensionNames, info.enabledExtensionCount)))
    _refuse(d, vk.ERROR_EXTENSION_NOT_PRESENT, extensions.difference(d.properties.extensions))
    enabled = set(_enabled_features(info))
    _refuse(d, vk.ERROR_FEATURE_NOT_PRESENT, enabled - d.properties.target.features)
    d.observer.note(Reached("opened"))
    out[0] = d.handle("Device", Device(d, enabled, extensions))


@command("GetDeviceQueue")
def _queue(d: Driver, device: Device, family: int, index: int, out: Any) -> None:
    out[0] = d.handle("Queue", device.queues[family, index])


@command("GetDeviceQueue2")
def _queue2(d: Driver, device: Device, info: Any, out: Any) -> None:
    _queue(d, device, info.queueFamilyIndex, info.queueIndex, out)


@command("GetDeviceGroupPeerMemoryFeatures")
def _peer_features(d: Driver, device: Device, heap: int, own: int, other: int, out: Any) -> None:
    out[0] = _ALL_PEER_USES


creates("PrivateDataSlot")(lambda d, device, info: {})
ignored("SetDeviceMemoryPriorityEXT")


@command("SetPrivateData")
def _set_private(d: Driver, device: Device, type: int, handle: int, slot: dict[object, int], data: int) -> None:
    slot[handle] = data


@command("GetPrivateData")
def _private(d: Driver, device: Device, type: int, handle: int, slot: dict[object, int], out: Any) -> None:
    out[0] = slot.get(handle, 0)
