"""Instances, their one physical device, and the looking up of commands by name."""

from typing import Any

from shadergen.driver._calls import COMMANDS, Driver, command, enumerate_into, text
from shadergen.driver._journal import Reached
from shadergen.driver._registry import NUMBERS, REGISTRY, versions_up_to
from shadergen.driver.commands._devices import Device
from shadergen.driver.posing import INSTANCE_EXTENSIONS
from shadergen.targets import NEWEST_VULKAN

_WINDOW_SYSTEM_VERSION = 6  # of the extensions for Wayland and X11, which our tables leave out
_ALL_VERSIONS = set(versions_up_to(NEWEST_VULKAN))  # an instance has them, whatever its device's is


class Instance:
    def __init__(self) -> None:
        self.physical = object()


@command("CreateInstance")
def _create_instance(d: Driver, info: Any, allocator: Any, out: Any) -> None:
    out[0] = d.handle("Instance", Instance())


command("DestroyInstance", "DestroyDevice")(lambda d, object, allocator: d.forget(object))


@command("EnumerateInstanceVersion")
def _version(d: Driver, out: Any) -> None:
    out[0] = 1 << 22 | NEWEST_VULKAN[1] << 12


def _put_extension(out: Any, name: str) -> None:
    known = REGISTRY.extensions.get(name)
    out.extensionName, out.specVersion = name.encode(), known.version if known else _WINDOW_SYSTEM_VERSION


@command("EnumerateInstanceExtensionProperties")
def _instance_extensions(d: Driver, layer: Any, count: Any, out: Any) -> int:
    return enumerate_into(count, out, INSTANCE_EXTENSIONS, _put_extension)


@command("EnumerateDeviceExtensionProperties")
def _device_extensions(d: Driver, physical: Any, layer: Any, count: Any, out: Any) -> int:
    return enumerate_into(count, out, d.properties.extensions, _put_extension)


def _listed(d: Driver, instance: Instance) -> list[Any]:
    d.observer.note(Reached("listed"))
    return [d.handle("PhysicalDevice", instance.physical)]


@command("EnumeratePhysicalDevices")
def _physical_devices(d: Driver, instance: Instance, count: Any, out: Any) -> int:
    return enumerate_into(count, out, _listed(d, instance))


@command("EnumeratePhysicalDeviceGroups")
def _groups(d: Driver, instance: Instance, count: Any, out: Any) -> int:
    def put(group: Any, handle: Any) -> None:
        group.physicalDeviceCount, group.physicalDevices[0], group.subsetAllocation = 1, handle, False

    return enumerate_into(count, out, _listed(d, instance), put)


def _is_provided(name: str, providers: set[str]) -> bool:
    own = REGISTRY.commands[name].providers
    return not own or not providers.isdisjoint(own)


@command("GetInstanceProcAddr")
def _instance_command(d: Driver, instance: Instance | None, characters: Any) -> int:
    """For the stub: the command's number plus 1, or else 0. The loader itself makes surfaces and debug messengers."""
    if not (known := REGISTRY.commands.get(name := text(characters))):
        return 0
    is_ours = known.is_of_device or known.first_name in COMMANDS
    return NUMBERS[name] + 1 if is_ours and _is_provided(name, d.properties.providers | _ALL_VERSIONS) else 0


@command("GetDeviceProcAddr")
def _device_command(d: Driver, device: Device, characters: Any) -> int:
    known = REGISTRY.commands.get(name := text(characters))
    return NUMBERS[name] + 1 if known and known.is_of_device and _is_provided(name, device.providers) else 0
