"""Copies, fills and clears. They carry along which bits are defined."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shadergen.driver._calls import WHOLE_SIZE, Driver, command, ffi, items, unsupported
from shadergen.driver._host_memory import Bytes
from shadergen.driver._registry import REGISTRY
from shadergen.driver.commands._command_buffers import CommandBuffer
from shadergen.driver.commands._images import EMULATED_FORMATS, Image, Level
from shadergen.driver.commands._memory import Bound, Buffer
from shadergen.driver.commands._queues import Queue
from shadergen.driver.commands._subjects import Subject, runs_of
from shadergen.driver.hazards import Access, Use


class Box(NamedTuple):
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
            # The host may write over mappable bytes unseen, so those never become undefined.
            is_mappable = self.resource.memory and self.resource.memory.is_mappable
            own_defined[...] = 0xFF if defined is None or is_mappable else defined

    def access(self, subject: Subject, use: Use) -> Access:
        axes, length = list(zip(self.shape, self.strides, strict=True)), 1
        while axes and (axes[-1][1] == length or axes[-1][0] == 1):
            length *= axes.pop()[0]
        starts, resource = np.array([self.offset]), self.resource
        for count, stride in axes:
            starts = np.add.outer(starts, stride * np.arange(count)).ravel()
        return Access(subject, use, resource.memory, resource.offset, runs_of(starts, length), lambda _: resource.name)


def _texels(resource: Bound, offset: int, size: tuple[int, int, int], row: int, rows: int, texel: int) -> Box:
    """`row` and `rows` are the texels in a row of the resource, and the rows in a slice."""
    return Box(resource, offset, (*size[::-1], texel), (rows * row * texel, row * texel, texel, 1))


def _size(image: Image, extent: Any, *layer_counts: int) -> tuple[int, int, int]:
    """An array's layers lie as a 3D image's slices do, and no image has both."""
    if image.samples > 1 or "_S8" in image.format.name:
        raise unsupported("copying an image with several samples, or with both depth and stencil")
    return image.in_blocks(extent.width, extent.height, max(extent.depth, *layer_counts))


def in_image(image: Image, level: Level, corner: tuple[int, int, int], size: tuple[int, int, int]) -> Box:
    (width, height, _), (x, y, z), texel = level.extent, image.in_blocks(*corner), image.format.block_bytes
    return _texels(image, level.offset + ((z * height + y) * width + x) * texel, size, width, height, texel)


def _in_image(image: Image, at: Any, layers: Any, size: tuple[int, int, int]) -> Box:
    return in_image(image, image.levels[layers.mipLevel], (at.x, at.y, at.z + layers.baseArrayLayer), size)


def _in_buffer_and_image(buffer: Buffer, image: Image, r: Any) -> tuple[Box, Box]:
    row, rows, _ = image.in_blocks(
        r.bufferRowLength or r.imageExtent.width, r.bufferImageHeight or r.imageExtent.height, 1
    )
    size = _size(image, r.imageExtent, image.layer_count(r.imageSubresource))
    in_buffer = _texels(buffer, r.bufferOffset, size, row, rows, image.format.block_bytes)
    return in_buffer, _in_image(image, r.imageOffset, r.imageSubresource, size)


def _boxes(source: Any, target: Any, r: Any) -> tuple[Box, Box]:
    if isinstance(source, Image) and isinstance(target, Image):
        size = _size(source, r.extent, source.layer_count(r.srcSubresource), target.layer_count(r.dstSubresource))
        read = _in_image(source, r.srcOffset, r.srcSubresource, size)
        return read, _in_image(target, r.dstOffset, r.dstSubresource, size)
    if isinstance(source, Image):
        return _in_buffer_and_image(target, source, r)[::-1]
    if isinstance(target, Image):
        return _in_buffer_and_image(source, target, r)
    return Box(source, r.srcOffset, (r.size,)), Box(target, r.dstOffset, (r.size,))


def _move(d: Driver, name: str, pairs: list[tuple[Box, Box]], queue: Queue) -> None:
    for source, target in pairs:
        target.write(*source.planes())
    subject, uses = Subject(d, name, labels=tuple(queue.labels)), (Use.COPY_READ, Use.COPY_WRITE)
    subject.check(queue, [box.access(subject, use) for pair in pairs for box, use in zip(pair, uses, strict=True)])


def _put(d: Driver, name: str, boxes: list[Box], data: Bytes, queue: Queue) -> None:
    for box in boxes:
        box.write(data)
    subject = Subject(d, name, labels=tuple(queue.labels))
    subject.check(queue, [box.access(subject, Use.CLEAR_WRITE) for box in boxes])


@command("CmdCopyBuffer", "CmdCopyImage", "CmdCopyBufferToImage", "CmdCopyImageToBuffer")
def _copy(d: Driver, commands: CommandBuffer, *arguments: Any) -> None:
    source, target = (argument for argument in arguments if isinstance(argument, Bound))  # layouts lie between them
    name = "vkCmdCopy" + "To".join(dict.fromkeys(type(resource).__name__ for resource in (source, target)))
    pairs = [_boxes(source, target, r) for r in items(arguments[-1], arguments[-2])]
    commands.work.append(partial(_move, d, name, [pair for pair in pairs if all(pair[0].shape)]))


@command("CmdCopyBuffer2", "CmdCopyImage2", "CmdCopyBufferToImage2", "CmdCopyImageToBuffer2")
def _copy2(d: Driver, commands: CommandBuffer, info: Any) -> None:
    handles = (
        getattr(info, name) for name in ("srcBuffer", "srcImage", "dstBuffer", "dstImage") if hasattr(info, name)
    )
    _copy(d, commands, *map(d.get, handles), info.regionCount, info.pRegions)


@command("CmdFillBuffer")
def _fill(d: Driver, commands: CommandBuffer, buffer: Buffer, offset: int, size: int, word: int) -> None:
    if words := (buffer.size - offset if size == WHOLE_SIZE else size) // 4:
        box, data = Box(buffer, offset, (words, 4), (4, 1)), np.array([word], np.uint32).view(np.uint8)
        commands.work.append(partial(_put, d, "vkCmdFillBuffer", [box], data))


@command("CmdUpdateBuffer")
def _update(d: Driver, commands: CommandBuffer, buffer: Buffer, offset: int, size: int, given: Any) -> None:
    data = np.frombuffer(ffi.buffer(given, size)[:], np.uint8)
    commands.work.append(partial(_put, d, "vkCmdUpdateBuffer", [Box(buffer, offset, (size,))] * bool(size), data))


def clear_texel(code: int, color: Any) -> Bytes:
    if not any(color.uint32):
        return np.zeros(REGISTRY.formats[code].block_bytes, np.uint8)
    if not (format := EMULATED_FORMATS.get(code)):
        raise unsupported(f"clearing an image of the format {REGISTRY.formats[code].name} to anything but zeros")
    texel = np.array(list(getattr(color, {"f32": "float32", "i32": "int32", "u32": "uint32"}[format.sampled_type])))
    if format.normalized:
        texel = np.rint(np.clip(texel, -1 if format.scalar[0] == "i" else 0, 1) * np.iinfo(format.dtype).max)
    return texel[: format.channels].astype(format.dtype).view(np.uint8)


@command("CmdClearColorImage")
def _clear(d: Driver, commands: CommandBuffer, image: Image, layout: int, color: Any, count: int, ranges: Any) -> None:
    spans, size = [span for own in items(ranges, count) for span in image.spans(own)], image.format.block_bytes
    boxes = [Box(image, span.start - image.offset, (span.size // size, size), (size, 1)) for span in spans]
    commands.work.append(partial(_put, d, "vkCmdClearColorImage", boxes, clear_texel(image.code, color)))
