"""An open Vulkan device."""

import os
import threading
import weakref
from collections.abc import Iterable
from typing import Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shadergen.runtime._buffer import Buffer
from shadergen.runtime._context import Context
from shadergen.runtime._dispatch import Step
from shadergen.runtime._instance import Search
from shadergen.runtime._memory import Staging
from shadergen.runtime._probe import probed
from shadergen.runtime._sequence import Sequence
from shadergen.targets._target import Target


class _Recording(threading.local):
    steps: list[Step] | None = None


def open_context(selector: int | str | None) -> Context:
    chosen = os.environ.get("SHADERGEN_DEVICE", "") if selector is None else str(selector)
    with Search() as search:
        search.kept = search.choose(chosen.strip())
    return Context(search.kept)


class Device:
    """`selector` is an index, part of a name, or "cpu"; by default SHADERGEN_DEVICE, else the best GPU."""

    def __init__(self, selector: int | str | None = None) -> None:
        self._context = context = open_context(selector)
        self._close = weakref.finalize(self, context.close)
        self._staging = Staging(context)
        self._recording = _Recording()
        context.target = msgspec.structs.replace(context.target, subgroups=probed(context, self._staging))

    @property
    def name(self) -> str:
        return self._target.name

    @property
    def _target(self) -> Target:
        return self._context.target

    def empty(self, shape: int | Iterable[int], dtype: DTypeLike = np.float32) -> Buffer:
        """A buffer whose contents are undefined."""
        return Buffer(self, shape, dtype)

    def array(self, array: ArrayLike) -> Buffer:
        """A buffer with a copy of `array`, in C order."""
        array = np.asarray(array)
        buffer = Buffer(self, array.shape, array.dtype)
        buffer.write(array)
        return buffer

    def record(self) -> Sequence:
        """Inside `with device.record() as sequence:`, this thread's kernel calls are recorded, not run."""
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
