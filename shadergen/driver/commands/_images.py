"""Images, their views, and samplers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from shadergen.arguments import IMAGE_FORMATS
from shadergen.driver._calls import Driver, Refusal, command, creates, ffi, vk
from shadergen.driver._host_memory import zeros
from shadergen.driver._registry import REGISTRY, Format
from shadergen.driver.commands._devices import Device
from shadergen.driver.commands._memory import Bound, Buffer, DeviceMemory, Span, fill_requirements2
from shadergen.emulator import AddressMode, Sampler

EMULATED_FORMATS = {format.vulkan: format for format in IMAGE_FORMATS.values()}
_REMAINING = 2**32 - 1
_ADDRESS_MODES: tuple[AddressMode, ...] = get_args(AddressMode)  # in the order of VkSamplerAddressMode
# VkBorderColor has each of these twice, in floats and in integers.
_BORDERS = (0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0), (1.0, 1.0, 1.0, 1.0)


class Level(NamedTuple):
    """A mip level. Its extent is in blocks, which are texels unless the format is compressed."""

    offset: int
    extent: tuple[int, int, int]
    layer_bytes: int


class Image(Bound):
    """Its texels lie row by row, layer by layer and level by level with no gaps, whatever its tiling."""

    def __init__(
        self, format: int, extent: tuple[int, int, int], layers: int, levels: int = 1, samples: int = 1
    ) -> None:
        self.code, self.format, self.layers, self.samples = format, _format(format), layers, samples
        self.levels, size = list[Level](), 0
        for level in range(levels):
            blocks = self.in_blocks(*(max(side >> level, 1) for side in extent))
            self.levels.append(Level(size, blocks, math.prod(blocks) * self.format.block_bytes * samples))
            size += layers * self.levels[-1].layer_bytes
        self.is_opaque = self.has_lost_texels = False
        super().__init__(size)

    @classmethod
    def of(cls, info: Any) -> "Image":
        extent = info.extent.width, info.extent.height, info.extent.depth
        image = cls(info.format, extent, info.arrayLayers, info.mipLevels, info.samples)
        image.is_opaque = info.tiling == vk.IMAGE_TILING_OPTIMAL and not info.flags & vk.IMAGE_CREATE_ALIAS_BIT
        return image

    def bind(self, memory: DeviceMemory, offset: int) -> None:
        """The host cannot make sense of an opaque image's bytes, so it gets memory whose writes can be followed."""
        super().bind(memory, offset)
        if self.is_opaque and memory.is_mappable:
            self.memory, self.offset = DeviceMemory(self.size, zeros(self.size), zeros(self.size)), 0

    def in_blocks(self, width: int, height: int, depth: int) -> tuple[int, int, int]:
        return -(-width // self.format.block_width), -(-height // self.format.block_height), depth

    def layer_count(self, subresource: Any) -> int:
        is_rest = subresource.layerCount == _REMAINING
        return int(self.layers - subresource.baseArrayLayer if is_rest else subresource.layerCount)

    def levels_in(self, subresources: Any) -> list[Level]:
        return self.levels[subresources.baseMipLevel :][: subresources.levelCount]

    def spans(self, subresources: Any) -> Iterator[Span]:
        """One for each level of a VkImageSubresourceRange."""
        for level in self.levels_in(subresources) if self.memory else ():
            start = self.offset + level.offset + subresources.baseArrayLayer * level.layer_bytes
            yield Span(self.memory, start, self.layer_count(subresources) * level.layer_bytes)  # type: ignore[arg-type]

    def discard(self, span: Span) -> None:
        """Not in mappable memory, where the host may write new texels unseen."""
        if not span.memory.is_mappable and (defined := span.defined) is not None and defined.any():
            defined[:], self.has_lost_texels = 0, True


class ImageView(NamedTuple):
    image: Image
    format: int
    dimension: str  # as in a Binding
    swizzle: str
    levels: list[Level]
    first_layer: int
    layers: int


class TexelBuffer(NamedTuple):
    buffer: Buffer
    offset: int
    size: int
    format: int


def _format(code: int) -> Format:
    if code not in REGISTRY.formats:
        name = ffi.string(ffi.cast("VkFormat", code))
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"the emulated device has no images of the format {name}")
    return REGISTRY.formats[code]


@creates("Image")
def _image(d: Driver, device: Device, info: Any) -> Image:
    name = f"maxImageDimension{info.imageType + 1}D"
    side = max(info.extent.width, info.extent.height, info.extent.depth)
    if side > d.properties.limit(name):
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"{name} is {d.properties.limit(name)}; needs {side}")
    return Image.of(info)


@creates("ImageView")
def _view(d: Driver, device: Device, info: Any) -> ImageView:
    # Both are in the order of Vulkan's enums. The first swizzle leaves a channel as it is.
    swizzle = "".join(f"{channel}01rgba"[getattr(info.components, channel)] for channel in "rgba")
    dimension = ("1d", "2d", "3d", "cube", "1d_array", "2d_array", "cube_array")[info.viewType]
    image, own = d.get(info.image), info.subresourceRange
    _format(info.format)
    return ImageView(
        image, info.format, dimension, swizzle, image.levels_in(own), own.baseArrayLayer, image.layer_count(own)
    )


@creates("BufferView")
def _texel_buffer(d: Driver, device: Device, info: Any) -> TexelBuffer:
    _format(info.format)
    return TexelBuffer(d.get(info.buffer), info.offset, info.range, info.format)


@creates("Sampler")
def _sampler(d: Driver, device: Device, info: Any) -> Sampler:
    """A compute shader samples an image of one level at its full size, where the filter for magnifying applies."""
    u, v, w = (_ADDRESS_MODES[mode] for mode in (info.addressModeU, info.addressModeV, info.addressModeW))
    border = _BORDERS[info.borderColor // 2] if "clamp_to_border" in (u, v, w) else _BORDERS[0]
    return Sampler(info.magFilter == vk.FILTER_LINEAR, (u, v, w), border, not info.unnormalizedCoordinates)


@command("GetDeviceImageMemoryRequirements")
def _planned_requirements(d: Driver, device: Device, info: Any, out: Any) -> None:
    fill_requirements2(d, device, Image.of(info.pCreateInfo), out)


@command("GetImageSubresourceLayout")
def _layout(d: Driver, device: Device, image: Image, subresource: Any, out: Any) -> None:
    offset, (width, height, _), layer_bytes = image.levels[subresource.mipLevel]
    out.offset, out.size, out.arrayPitch = offset + subresource.arrayLayer * layer_bytes, layer_bytes, layer_bytes
    out.rowPitch = width * image.format.block_bytes
    out.depthPitch = out.rowPitch * height


@command("GetImageSubresourceLayout2")
def _layout2(d: Driver, device: Device, image: Image, subresource: Any, out: Any) -> None:
    _layout(d, device, image, subresource.imageSubresource, out.subresourceLayout)


@command("GetDeviceImageSubresourceLayout")
def _planned_layout(d: Driver, device: Device, info: Any, out: Any) -> None:
    _layout2(d, device, Image.of(info.pCreateInfo), info.pSubresource, out)
