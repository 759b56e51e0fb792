"""Images, their views and formats, and samplers."""

import math
from typing import Any, NamedTuple, get_args

from shadergen.arguments import IMAGE_FORMATS, ImageFormat
from shadergen.driver._calls import Driver, Refusal, command, creates, extension, ffi, vk
from shadergen.driver._devices import Device
from shadergen.driver._memory import Bound, Buffer, fill_requirements2
from shadergen.driver._properties import HEAP_BYTES
from shadergen.emulator import AddressMode, Sampler

_FORMATS = {format.vulkan: format for format in IMAGE_FORMATS.values()}
_REMAINING_LAYERS = 2**32 - 1
_ADDRESS_MODES: tuple[AddressMode, ...] = get_args(AddressMode)  # in the order of VkSamplerAddressMode
# VkBorderColor has each of these twice, in floats and in integers.
_BORDERS = (0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0), (1.0, 1.0, 1.0, 1.0)
_WITHOUT_FORMAT = 0b11 << 31  # VK_FORMAT_FEATURE_2_STORAGE_READ_WITHOUT_FORMAT_BIT, and its twin for writing


class Image(Bound):
    """Its texels lie row by row and layer by layer with no gaps, whatever its tiling."""

    def __init__(self, info: Any) -> None:
        self.format, self.extent = _format(info.format), (info.extent.width, info.extent.height, info.extent.depth)
        if (info.mipLevels, info.samples) != (1, 1):
            what = "the emulated device has no images with several mip levels or samples"
            raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, what)
        self.layers: int = info.arrayLayers
        self.layer_bytes: int = math.prod(self.extent) * self.format.texel_bytes
        super().__init__(self.layers * self.layer_bytes)

    def layer_count(self, subresource: Any) -> int:
        is_rest = subresource.layerCount == _REMAINING_LAYERS
        return int(self.layers - subresource.baseArrayLayer if is_rest else subresource.layerCount)


class ImageView(NamedTuple):
    image: Image
    format: ImageFormat
    swizzle: str
    first_layer: int
    layers: int


class TexelBuffer(NamedTuple):
    buffer: Buffer
    offset: int
    size: int
    format: ImageFormat


def _format(code: int) -> ImageFormat:
    if code not in _FORMATS:
        name = ffi.string(ffi.cast("VkFormat", code))
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"the emulated device has no images of the format {name}")
    return _FORMATS[code]


@creates("Image")
def _image(d: Driver, device: Device, info: Any) -> Image:
    name = f"maxImageDimension{info.imageType + 1}D"
    if max((image := Image(info)).extent) > d.properties.limit(name):
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"{name} is {d.properties.limit(name)}; needs {max(image.extent)}")
    return image


@creates("ImageView")
def _view(d: Driver, device: Device, info: Any) -> ImageView:
    # In the order of VkComponentSwizzle, whose first value leaves a channel as it is.
    swizzle = "".join(f"{channel}01rgba"[getattr(info.components, channel)] for channel in "rgba")
    image, layers = d.get(info.image), info.subresourceRange
    return ImageView(image, _format(info.format), swizzle, layers.baseArrayLayer, image.layer_count(layers))


@creates("BufferView")
def _texel_buffer(d: Driver, device: Device, info: Any) -> TexelBuffer:
    return TexelBuffer(d.get(info.buffer), info.offset, info.range, _format(info.format))


@creates("Sampler")
def _sampler(d: Driver, device: Device, info: Any) -> Sampler:
    """A compute shader samples an image of one level at its full size, where the filter for magnifying applies."""
    u, v, w = (_ADDRESS_MODES[mode] for mode in (info.addressModeU, info.addressModeV, info.addressModeW))
    border = _BORDERS[info.borderColor // 2] if "clamp_to_border" in (u, v, w) else _BORDERS[0]
    return Sampler(info.magFilter == vk.FILTER_LINEAR, (u, v, w), border, not info.unnormalizedCoordinates)


@command("GetDeviceImageMemoryRequirements")
def _planned_requirements(d: Driver, device: Device, info: Any, out: Any) -> None:
    fill_requirements2(d, device, Image(info.pCreateInfo), out)


@command("GetImageSubresourceLayout")
def _layout(d: Driver, device: Device, image: Image, subresource: Any, out: Any) -> None:
    out.offset, out.size = subresource.arrayLayer * image.layer_bytes, image.layer_bytes
    out.arrayPitch, out.rowPitch = image.layer_bytes, image.extent[0] * image.format.texel_bytes
    out.depthPitch = out.rowPitch * image.extent[1]


def _format_features(format: int) -> int:
    if format not in _FORMATS:
        return 0
    uses = vk.FORMAT_FEATURE_SAMPLED_IMAGE_BIT | vk.FORMAT_FEATURE_STORAGE_IMAGE_BIT
    uses |= vk.FORMAT_FEATURE_TRANSFER_SRC_BIT | vk.FORMAT_FEATURE_TRANSFER_DST_BIT
    if _FORMATS[format].sampled_type == "f32":
        uses |= vk.FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT
    return uses | vk.FORMAT_FEATURE_STORAGE_IMAGE_ATOMIC_BIT if _has_atomics(format) else uses


def _buffer_features(format: int) -> int:
    if format not in _FORMATS:
        return 0
    uses = vk.FORMAT_FEATURE_UNIFORM_TEXEL_BUFFER_BIT | vk.FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_BIT
    return uses | vk.FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_ATOMIC_BIT if _has_atomics(format) else uses


def _has_atomics(format: int) -> bool:
    return format in (vk.FORMAT_R32_UINT, vk.FORMAT_R32_SINT, vk.FORMAT_R32_SFLOAT)


@command("GetPhysicalDeviceFormatProperties")
def _format_properties(d: Driver, physical: Any, format: int, out: Any) -> None:
    out.linearTilingFeatures = out.optimalTilingFeatures = _format_features(format)
    out.bufferFeatures = _buffer_features(format)


@command("GetPhysicalDeviceFormatProperties2")
def _format_properties2(d: Driver, physical: Any, format: int, out: Any) -> None:
    _format_properties(d, physical, format, out.formatProperties)
    if wide := extension(out, "FormatProperties3"):
        unformatted = _WITHOUT_FORMAT if format in _FORMATS else 0
        wide.linearTilingFeatures = wide.optimalTilingFeatures = _format_features(format) | unformatted
        wide.bufferFeatures = _buffer_features(format) | unformatted


@command("GetPhysicalDeviceImageFormatProperties")
def _image_limits(d: Driver, physical: Any, format: int, type: int, *others: Any) -> int:
    out, side = others[-1], d.properties.limit(f"maxImageDimension{type + 1}D")
    out.maxExtent = [side if axis <= type else 1 for axis in range(3)]
    out.maxArrayLayers = 1 if type == vk.IMAGE_TYPE_3D else d.properties.limit("maxImageArrayLayers")
    out.maxMipLevels, out.sampleCounts, out.maxResourceSize = 1, 1, HEAP_BYTES
    return vk.SUCCESS if format in _FORMATS else vk.ERROR_FORMAT_NOT_SUPPORTED


@command("GetPhysicalDeviceImageFormatProperties2")
def _image_limits2(d: Driver, physical: Any, info: Any, out: Any) -> int:
    return _image_limits(d, physical, info.format, info.type, out.imageFormatProperties)
