"""Images, their views and formats, and samplers."""

import math
from typing import Any, NamedTuple

from shadergen.arguments import IMAGE_FORMATS, ImageFormat
from shadergen.driver._calls import Driver, Refusal, command, creates, extension, ffi, vk
from shadergen.driver._devices import Device
from shadergen.driver._memory import Bound, fill_requirements2
from shadergen.driver._pose import HEAP_BYTES

_FORMATS = {format.vulkan: format for format in IMAGE_FORMATS.values()}
_WITHOUT_FORMAT = 0b11 << 31  # VK_FORMAT_FEATURE_2_STORAGE_READ_WITHOUT_FORMAT_BIT, and its twin for writing


class Image(Bound):
    """Its texels lie row by row with no gaps, whatever its tiling."""

    def __init__(self, info: Any) -> None:
        self.format, self.extent = _format(info.format), (info.extent.width, info.extent.height, info.extent.depth)
        if (info.mipLevels, info.arrayLayers, info.samples) != (1, 1, 1):
            what = "the emulated device has no images with several mip levels, array layers or samples"
            raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, what)
        self.texel_bytes = self.format.channels * self.format.dtype.itemsize
        super().__init__(math.prod(self.extent) * self.texel_bytes)


class ImageView(NamedTuple):
    image: Image
    format: ImageFormat
    is_swizzled: bool


class Sampler(NamedTuple):
    plain_axes: int  # along this many it takes the nearest texel, by normalised coordinates, and clamps to the edge


def _format(code: int) -> ImageFormat:
    if code not in _FORMATS:
        name = ffi.string(ffi.cast("VkFormat", code))
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"the emulated device has no images of the format {name}")
    return _FORMATS[code]


@creates("Image")
def _image(d: Driver, device: Device, info: Any) -> Image:
    name = f"maxImageDimension{info.imageType + 1}D"
    if max((image := Image(info)).extent) > d.pose.limit(name):
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"{name} is {d.pose.limit(name)}; needs {max(image.extent)}")
    return image


@creates("ImageView")
def _view(d: Driver, device: Device, info: Any) -> ImageView:
    sources = (getattr(info.components, channel) for channel in "rgba")
    is_swizzled = any(source not in (0, vk.COMPONENT_SWIZZLE_R + n) for n, source in enumerate(sources))
    return ImageView(d.get(info.image), _format(info.format), is_swizzled)


@creates("Sampler")
def _sampler(d: Driver, device: Device, info: Any) -> Sampler:
    modes = info.addressModeU, info.addressModeV, info.addressModeW
    clamped = next((n for n, mode in enumerate(modes) if mode != vk.SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE), 3)
    is_nearest = info.magFilter == info.minFilter == vk.FILTER_NEAREST
    return Sampler(clamped if is_nearest and not info.unnormalizedCoordinates else 0)


@command("GetDeviceImageMemoryRequirements")
def _planned_requirements(d: Driver, device: Device, info: Any, out: Any) -> None:
    fill_requirements2(d, device, Image(info.pCreateInfo), out)


@command("GetImageSubresourceLayout")
def _layout(d: Driver, device: Device, image: Image, subresource: Any, out: Any) -> None:
    out.offset, out.size, out.arrayPitch, out.rowPitch = 0, image.size, image.size, image.extent[0] * image.texel_bytes
    out.depthPitch = out.rowPitch * image.extent[1]


def _format_features(format: int) -> int:
    if format not in _FORMATS:
        return 0
    uses = vk.FORMAT_FEATURE_SAMPLED_IMAGE_BIT | vk.FORMAT_FEATURE_STORAGE_IMAGE_BIT
    uses |= vk.FORMAT_FEATURE_TRANSFER_SRC_BIT | vk.FORMAT_FEATURE_TRANSFER_DST_BIT
    has_atomics = format in (vk.FORMAT_R32_UINT, vk.FORMAT_R32_SINT, vk.FORMAT_R32_SFLOAT)
    return uses | vk.FORMAT_FEATURE_STORAGE_IMAGE_ATOMIC_BIT if has_atomics else uses


@command("GetPhysicalDeviceFormatProperties")
def _format_properties(d: Driver, physical: Any, format: int, out: Any) -> None:
    out.linearTilingFeatures = out.optimalTilingFeatures = _format_features(format)
    out.bufferFeatures = 0


@command("GetPhysicalDeviceFormatProperties2")
def _format_properties2(d: Driver, physical: Any, format: int, out: Any) -> None:
    _format_properties(d, physical, format, out.formatProperties)
    if wide := extension(out, "FormatProperties3"):
        features = _format_features(format) | _WITHOUT_FORMAT if format in _FORMATS else 0
        wide.linearTilingFeatures = wide.optimalTilingFeatures = features
        wide.bufferFeatures = 0


@command("GetPhysicalDeviceImageFormatProperties")
def _image_limits(d: Driver, physical: Any, format: int, type: int, *others: Any) -> int:
    out, side = others[-1], d.pose.limit(f"maxImageDimension{type + 1}D")
    out.maxExtent = [side if axis <= type else 1 for axis in range(3)]
    out.maxMipLevels, out.maxArrayLayers, out.sampleCounts, out.maxResourceSize = 1, 1, 1, HEAP_BYTES
    return vk.SUCCESS if format in _FORMATS else vk.ERROR_FORMAT_NOT_SUPPORTED


@command("GetPhysicalDeviceImageFormatProperties2")
def _image_limits2(d: Driver, physical: Any, info: Any, out: Any) -> int:
    return _image_limits(d, physical, info.format, info.type, out.imageFormatProperties)
