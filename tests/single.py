"""Compiles one GLSL text in this process, and runs it emulated or on a device."""

import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shadergen.emulator._dispatch import Settings, emulate
from shadergen.generate import _worker
from shadergen.generate._build import find_compiler
from shadergen.generate._cache import Cache
from shadergen.generate._job import Source
from shadergen.runtime._buffer import as_bytes
from shadergen.runtime._dispatch import Launcher, Step
from shadergen.runtime._pipeline import Pipeline
from shadergen.verify._worker import open_device

compiler = cache(lambda: find_compiler(None))


@cache
def compiled(text, optimize=True, target="vulkan1.3", stage="comp"):
    level = "performance" if optimize else "none"
    source = Source(text.encode(), "", True, stage, target, None, level, False, False, (), (), ("test",))
    with tempfile.TemporaryDirectory() as folder:
        outcome = _worker.run(_worker.Job(compiler(), Cache(Path(folder)), "key", source))
    assert outcome.built, [(d.line, d.message, text.split("\n")[(d.line or 1) - 1]) for d in outcome.diagnostics]
    return outcome.built


class Shipped(NamedTuple):
    spirv: bytes
    interface: object


class Dispatch(NamedTuple):
    """`arrays` are the buffers in order of binding."""

    built: object
    arrays: list
    groups: tuple = (1, 1, 1)
    push: bytes = b""
    constants: dict | None = None


def interface_of(built):
    return built.interface if isinstance(built, Shipped) else built.reflection.interface


def emulated(dispatch, width=32, **settings):
    interface, arrays = interface_of(dispatch.built), [array.copy() for array in dispatch.arrays]
    buffers = {(0, binding): as_bytes(array) for binding, array in enumerate(arrays)}
    constants = dispatch.constants or {}
    emulate(
        dispatch.built.spirv, interface, constants, dispatch.groups, buffers, dispatch.push, Settings(width, **settings)
    )
    return arrays


def native(dispatch):
    """Called in a worker, as a process can have only one width of lavapipe."""
    device = open_device(None)
    interface, width = interface_of(dispatch.built), device._target.subgroups.size
    pipeline = Pipeline(device._context, dispatch.built.spirv, interface, dispatch.constants or {}, width=width)
    buffers = [device.array(np.asarray(array)) for array in dispatch.arrays]
    bound = [(buffers[b.binding]._allocation, buffers[b.binding].nbytes) for b in pipeline.bindings]
    Launcher(pipeline).run(Step(pipeline, dispatch.groups, dispatch.push, bound))
    return [buffer.numpy() for buffer in buffers]
