"""Objects for drawing and presenting. Many programs make some as they start, and then only compute.

The commands that would use them are not implemented, and so fail by name.
"""

from typing import Any

from shadergen.driver._calls import Driver, command, creates, enumerate_into, ffi, vk
from shadergen.driver.commands._devices import Device
from shadergen.driver.commands._images import Image

_ANY_SIZE = 0xFFFFFFFF
_IMAGE_USES = 0b11111  # transfers, sampling, storage and colour attachments
_SURFACE_FORMATS = [
    (format, 0) for format in (vk.FORMAT_B8G8R8A8_UNORM, vk.FORMAT_B8G8R8A8_SRGB, vk.FORMAT_R8G8B8A8_UNORM)
]


@command("CreateGraphicsPipelines")
def _pipelines(d: Driver, device: Device, cache: Any, count: int, infos: Any, allocator: Any, out: Any) -> None:
    out[0:count] = [d.handle("Pipeline", object()) for _ in range(count)]


@command("GetPhysicalDeviceSurfaceSupportKHR")
def _can_present(d: Driver, physical: Any, family: int, surface: int, out: Any) -> None:
    out[0] = d.properties.queue_families[family].flags & vk.QUEUE_GRAPHICS_BIT


@command("GetPhysicalDeviceSurfaceCapabilitiesKHR")
def _capabilities(d: Driver, physical: Any, surface: int, out: Any) -> None:
    side = d.properties.limit("maxImageDimension2D")
    out[0] = 2, 8, (_ANY_SIZE, _ANY_SIZE), (1, 1), (side, side), 1, 1, 1, 1, _IMAGE_USES


@command("GetPhysicalDeviceSurfaceCapabilities2KHR")
def _capabilities2(d: Driver, physical: Any, info: Any, out: Any) -> None:
    _capabilities(d, physical, 0, ffi.addressof(out, "surfaceCapabilities"))


@command("GetPhysicalDeviceSurfaceFormatsKHR")
def _formats(d: Driver, physical: Any, surface: int, count: Any, out: Any) -> int:
    return enumerate_into(count, out, _SURFACE_FORMATS)


@command("GetPhysicalDeviceSurfaceFormats2KHR")
def _formats2(d: Driver, physical: Any, info: Any, count: Any, out: Any) -> int:
    return enumerate_into(count, out, _SURFACE_FORMATS, lambda at, format: setattr(at, "surfaceFormat", format))


@command("GetPhysicalDeviceSurfacePresentModesKHR")
def _modes(d: Driver, physical: Any, surface: int, count: Any, out: Any) -> int:
    return enumerate_into(count, out, [vk.PRESENT_MODE_FIFO_KHR])


@command("GetDeviceGroupPresentCapabilitiesKHR")
def _group_capabilities(d: Driver, device: Device, out: Any) -> None:
    out.presentMask, out.modes = [1] + [0] * 31, vk.DEVICE_GROUP_PRESENT_MODE_LOCAL_BIT_KHR


@creates("SwapchainKHR")
def _swapchain(d: Driver, device: Device, info: Any) -> list[Image]:
    extent = info.imageExtent.width, info.imageExtent.height, 1
    return [Image(info.imageFormat, extent, info.imageArrayLayers) for _ in range(info.minImageCount)]


@command("GetSwapchainImagesKHR")
def _images(d: Driver, device: Device, images: list[Image], count: Any, out: Any) -> int:
    return enumerate_into(count, out, [d.handle("Image", image) for image in images])
