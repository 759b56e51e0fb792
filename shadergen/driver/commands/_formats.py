"""What each format can be used for. Only those that the emulator has can be storage images or texel buffers."""

import math
import re
from typing import Any

from shadergen.driver._calls import Driver, command, extension, vk
from shadergen.driver._host_memory import HEAP_BYTES
from shadergen.driver._registry import REGISTRY
from shadergen.driver.commands._images import EMULATED_FORMATS

_WITHOUT_FORMAT = 0b11 << 31  # VK_FORMAT_FEATURE_2_STORAGE_READ_WITHOUT_FORMAT_BIT, and its twin for writing
_COMPRESSIONS = {"BC": "textureCompressionBC", "ET": "textureCompressionETC2", "EA": "textureCompressionETC2"}
_ONLY_FOR_VERTICES = re.compile(r"[RB]\d+G\d+[BR]\d+_[A-Z]+$|R64|.*SCALED")
_ATOMIC = (vk.FORMAT_R32_UINT, vk.FORMAT_R32_SINT, vk.FORMAT_R32_SFLOAT)
_SPARSE = 0b111  # among an image's flags


def _bits(*names: str) -> int:
    return sum(getattr(vk, f"FORMAT_FEATURE_{name}_BIT") for name in names)


def _image_features(d: Driver, format: int) -> int:
    if not (known := REGISTRY.formats.get(format)) or _ONLY_FOR_VERTICES.match(name := known.name):
        return 0
    uses = _bits("SAMPLED_IMAGE", "TRANSFER_SRC", "TRANSFER_DST", "BLIT_SRC")
    if known.is_depth:
        return uses | _bits("DEPTH_STENCIL_ATTACHMENT", "SAMPLED_IMAGE_FILTER_LINEAR")
    if known.block_width > 1:
        is_offered = _COMPRESSIONS.get(name[:2], "textureCompressionASTC_LDR") in d.properties.target.features
        return (uses | _bits("SAMPLED_IMAGE_FILTER_LINEAR")) * is_offered
    uses |= _bits("COLOR_ATTACHMENT", "BLIT_DST")
    uses |= _bits("COLOR_ATTACHMENT_BLEND", "SAMPLED_IMAGE_FILTER_LINEAR") * ("INT" not in name)
    return (
        uses
        | _bits("STORAGE_IMAGE") * (format in EMULATED_FORMATS)
        | _bits("STORAGE_IMAGE_ATOMIC") * (format in _ATOMIC)
    )


def _buffer_features(format: int) -> int:
    if not (known := REGISTRY.formats.get(format)) or known.block_width > 1 or known.is_depth:
        return 0
    uses = _bits("VERTEX_BUFFER") | _bits("UNIFORM_TEXEL_BUFFER", "STORAGE_TEXEL_BUFFER") * (format in EMULATED_FORMATS)
    return uses | _bits("STORAGE_TEXEL_BUFFER_ATOMIC") * (format in _ATOMIC)


@command("GetPhysicalDeviceFormatProperties")
def _format_properties(d: Driver, physical: Any, format: int, out: Any) -> None:
    out.linearTilingFeatures = out.optimalTilingFeatures = _image_features(d, format)
    out.bufferFeatures = _buffer_features(format)


@command("GetPhysicalDeviceFormatProperties2")
def _format_properties2(d: Driver, physical: Any, format: int, out: Any) -> None:
    _format_properties(d, physical, format, out.formatProperties)
    if wide := extension(out, "FormatProperties3"):
        unformatted = _WITHOUT_FORMAT if format in EMULATED_FORMATS else 0
        wide.linearTilingFeatures = wide.optimalTilingFeatures = _image_features(d, format) | unformatted
        wide.bufferFeatures = _buffer_features(format) | unformatted


@command("GetPhysicalDeviceImageFormatProperties")
def _image_limits(
    d: Driver, physical: Any, format: int, type: int, tiling: int, usage: int, flags: int, out: Any
) -> int:
    side, features = d.properties.limit(f"maxImageDimension{type + 1}D"), _image_features(d, format)
    out.maxExtent = [side if axis <= type else 1 for axis in range(3)]
    out.maxArrayLayers = 1 if type == vk.IMAGE_TYPE_3D else d.properties.limit("maxImageArrayLayers")
    out.maxMipLevels, out.maxResourceSize = int(math.log2(side)) + 1, HEAP_BYTES
    out.sampleCounts = 0b101 if type == vk.IMAGE_TYPE_2D and tiling == vk.IMAGE_TILING_OPTIMAL else 1
    stores = usage & vk.IMAGE_USAGE_STORAGE_BIT and not flags & vk.IMAGE_CREATE_EXTENDED_USAGE_BIT
    is_lacking = not features or flags & _SPARSE or (stores and format not in EMULATED_FORMATS)
    return vk.ERROR_FORMAT_NOT_SUPPORTED if is_lacking else vk.SUCCESS


@command("GetPhysicalDeviceImageFormatProperties2")
def _image_limits2(d: Driver, physical: Any, info: Any, out: Any) -> int:
    if (external := extension(info, "PhysicalDeviceExternalImageFormatInfo")) and external.handleType:
        return vk.ERROR_FORMAT_NOT_SUPPORTED
    return _image_limits(
        d, physical, info.format, info.type, info.tiling, info.usage, info.flags, out.imageFormatProperties
    )
