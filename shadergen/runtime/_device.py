"""An open Vulkan device."""

import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shadergen.runtime._buffer import Buffer, uploaded
from shadergen.runtime._context import Context
from shadergen.runtime._image import Image
from shadergen.runtime._probe import probed
from shadergen.runtime._search import Search
from shadergen.runtime._sequence import Sequence
from shadergen.runtime._stream import Stream
from shadergen.runtime._vulkan import EmulatedVulkan
from shadergen.targets import Target


def open_context(selector: int | str | None, toolchain: Path | None = None, *, robust: bool = False) -> Context:
    chosen = os.environ.get("SHADERGEN_DEVICE", "") if selector is None else str(selector)
    with Search(toolchain) as search:
        search.kept = search.choose(chosen.strip())
    return Context(search.kept, robust=robust)


def target_of(device: "Device") -> Target:
    return device._context.target


def is_software(device: "Device") -> bool:
    return device._context.adapter.kind == "software" or isinstance(device._context.vk, EmulatedVulkan)


class Device(Stream):
    """`selector` is an index, part of a name, "cpu" or "emulated:PROFILE".

    By default it is SHADERGEN_DEVICE, or else the best GPU.

    `toolchain` is a prefix that holds your own CPU driver. `robust` lets `robust` kernels run even where the driver
    cannot switch robust access on for one pipeline alone: it is then on for the whole device.
    """

    def __init__(
        self,
        selector: int | str | None = None,
        *,
        toolchain: str | os.PathLike[str] | None = None,
        robust: bool = False,
    ) -> None:
        context = open_context(selector, Path(toolchain) if toolchain else None, robust=robust)
        self._close = weakref.finalize(self, context.close)
        super().__init__(context)
        context.target = msgspec.structs.replace(context.target, subgroups=probed(context, self._staging))

    @property
    def name(self) -> str:
        return self._context.target.name

    def empty(self, shape: int | Iterable[int], dtype: DTypeLike = np.float32) -> Buffer:
        """A buffer whose contents are undefined."""
        return Buffer(self, shape, dtype)

    def array(self, array: ArrayLike) -> Buffer:
        """A buffer with a copy of `array`, in C order."""
        return uploaded(self, array)

    def image(self, array: ArrayLike, format: str | None = None) -> Image:
        """An image with a copy of `array`, shaped (depth, height, width, channels) without the axes that it lacks.

        `format` is GLSL's name, such as "rgba16f". By default it is the shader's, or else follows the array's type.
        """
        return Image(self, array, format)

    def record(self) -> Sequence:
        """Inside `with device.record() as sequence:`, this thread's calls, copies and fills are recorded, not run."""
        return Sequence(self)

    def close(self) -> None:
        """Free everything that was made on the device."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Device {self.name}>"
