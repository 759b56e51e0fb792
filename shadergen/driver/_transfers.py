"""Copies, fills and clears. They carry along which bits are defined."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shadergen.driver._calls import WHOLE_SIZE, Driver, command, ffi, items
from shadergen.driver._commands import CommandBuffer
from shadergen.driver._images import Image
from shadergen.driver._memory import Bound, Buffer, Bytes


class _Box(NamedTuple):
    """Some bytes of a buffer or an image, as an array whose last axis is contiguous."""

    resource: Bound
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] = (1,)

    def planes(self) -> tuple[Bytes, Bytes | None]:
        """The data, and which of it is defined."""
        size = 1 + sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        span = self.resource.span(self.offset, size)

        def shaped(plane: Bytes) -> Bytes:
            return np.ndarray(self.shape, np.uint8, plane, strides=self.strides)

        return shaped(span.data), None if span.defined is None else shaped(span.defined)

    def write(self, data: Bytes, defined: Bytes | None = None) -> None:
        own_data, own_defined = self.planes()
        own_data[...] = data
        if own_defined is not None:
            own_defined[...] = 0xFF if defined is None else defined


def _texels(resource: Bound, offset: int, size: tuple[int, int, int], row: int, rows: int, texel: int) -> _Box:
    """`row` and `rows` are the texels in a row of the resource, and the rows in a slice."""
    return _Box(resource, offset, (*size[::-1], texel), (rows * row * texel, row * texel, texel, 1))


def _size(extent: Any, *layer_counts: int) -> tuple[int, int, int]:
    """An array's layers lie as a 3D image's slices do, and no image has both."""
    return extent.width, extent.height, max(extent.depth, *layer_counts)


def _in_image(image: Image, at: Any, layers: Any, size: tuple[int, int, int]) -> _Box:
    (width, height, _), texel = image.extent, image.format.texel_bytes
    offset = (((at.z + layers.baseArrayLayer) * height + at.y) * width + at.x) * texel
    return _texels(image, offset, size, width, height, texel)


def _in_buffer_and_image(buffer: Buffer, image: Image, r: Any) -> tuple[_Box, _Box]:
    row, rows = r.bufferRowLength or r.imageExtent.width, r.bufferImageHeight or r.imageExtent.height
    size = _size(r.imageExtent, image.layer_count(r.imageSubresource))
    in_buffer = _texels(buffer, r.bufferOffset, size, row, rows, image.format.texel_bytes)
    return in_buffer, _in_image(image, r.imageOffset, r.imageSubresource, size)


def _boxes(source: Any, target: Any, r: Any) -> tuple[_Box, _Box]:
    if isinstance(source, Image) and isinstance(target, Image):
        size = _size(r.extent, source.layer_count(r.srcSubresource), target.layer_count(r.dstSubresource))
        read = _in_image(source, r.srcOffset, r.srcSubresource, size)
        return read, _in_image(target, r.dstOffset, r.dstSubresource, size)
    if isinstance(source, Image):
        return _in_buffer_and_image(target, source, r)[::-1]
    if isinstance(target, Image):
        return _in_buffer_and_image(source, target, r)
    return _Box(source, r.srcOffset, (r.size,)), _Box(target, r.dstOffset, (r.size,))


def _move(source: _Box, target: _Box) -> None:
    target.write(*source.planes())


@command("CmdCopyBuffer", "CmdCopyImage", "CmdCopyBufferToImage", "CmdCopyImageToBuffer")
def _copy(d: Driver, commands: CommandBuffer, *arguments: Any) -> None:
    source, target = (argument for argument in arguments if isinstance(argument, Bound))  # layouts lie between them
    commands.work += [partial(_move, *_boxes(source, target, r)) for r in items(arguments[-1], arguments[-2])]


@command("CmdCopyBuffer2", "CmdCopyImage2", "CmdCopyBufferToImage2", "CmdCopyImageToBuffer2")
def _copy2(d: Driver, commands: CommandBuffer, info: Any) -> None:
    handles = (
        getattr(info, name) for name in ("srcBuffer", "srcImage", "dstBuffer", "dstImage") if hasattr(info, name)
    )
    _copy(d, commands, *map(d.get, handles), info.regionCount, info.pRegions)


@command("CmdFillBuffer")
def _fill(d: Driver, commands: CommandBuffer, buffer: Buffer, offset: int, size: int, word: int) -> None:
    if words := (buffer.size - offset if size == WHOLE_SIZE else size) // 4:
        commands.work.append(
            partial(_Box(buffer, offset, (words, 4), (4, 1)).write, np.array([word], np.uint32).view(np.uint8))
        )


@command("CmdUpdateBuffer")
def _update(d: Driver, commands: CommandBuffer, buffer: Buffer, offset: int, size: int, data: Any) -> None:
    commands.work.append(
        partial(_Box(buffer, offset, (size,)).write, np.frombuffer(ffi.buffer(data, size)[:], np.uint8))
    )


@command("CmdClearColorImage")
def _clear(d: Driver, commands: CommandBuffer, image: Image, layout: int, color: Any, count: int, ranges: Any) -> None:
    format = image.format
    texel = np.array(list(getattr(color, {"f32": "float32", "i32": "int32", "u32": "uint32"}[format.sampled_type])))
    if format.normalized:
        texel = np.rint(np.clip(texel, -1 if format.scalar[0] == "i" else 0, 1) * np.iinfo(format.dtype).max)
    data, size = texel[: format.channels].astype(format.dtype).view(np.uint8), format.texel_bytes
    for layers in items(ranges, count):
        texels = image.layer_count(layers) * image.layer_bytes // size
        box = _Box(image, layers.baseArrayLayer * image.layer_bytes, (texels, size), (size, 1))
        commands.work.append(partial(box.write, data))
