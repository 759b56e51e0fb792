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


def _texels(resource: Bound, offset: int, extent: Any, row: int, rows: int, texel: int) -> _Box:
    """`row` and `rows` are the texels in a row of the resource, and the rows in a slice."""
    return _Box(
        resource,
        offset,
        (extent.depth, extent.height, extent.width, texel),
        (rows * row * texel, row * texel, texel, 1),
    )


def _in_image(image: Image, at: Any, extent: Any) -> _Box:
    width, height, _ = image.extent
    offset = ((at.z * height + at.y) * width + at.x) * image.texel_bytes
    return _texels(image, offset, extent, width, height, image.texel_bytes)


def _in_buffer(buffer: Buffer, image: Image, r: Any) -> _Box:
    row, rows = r.bufferRowLength or r.imageExtent.width, r.bufferImageHeight or r.imageExtent.height
    return _texels(buffer, r.bufferOffset, r.imageExtent, row, rows, image.texel_bytes)


def _boxes(source: Any, target: Any, r: Any) -> tuple[_Box, _Box]:
    if isinstance(source, Image) and isinstance(target, Image):
        return _in_image(source, r.srcOffset, r.extent), _in_image(target, r.dstOffset, r.extent)
    if isinstance(source, Image):
        return _in_image(source, r.imageOffset, r.imageExtent), _in_buffer(target, source, r)
    if isinstance(target, Image):
        return _in_buffer(source, target, r), _in_image(target, r.imageOffset, r.imageExtent)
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
def _clear(d: Driver, commands: CommandBuffer, image: Image, layout: int, color: Any, *ranges: Any) -> None:
    format = image.format
    texel = np.array(list(getattr(color, {"f32": "float32", "i32": "int32", "u32": "uint32"}[format.sampled_type])))
    if format.normalized:
        texel = np.rint(np.clip(texel, -1 if format.scalar[0] == "i" else 0, 1) * np.iinfo(format.dtype).max)
    box = _Box(image, 0, (image.size // image.texel_bytes, image.texel_bytes), (image.texel_bytes, 1))
    commands.work.append(partial(box.write, texel[: format.channels].astype(format.dtype).view(np.uint8)))
