"""Compiles one GLSL text in this process, and runs it emulated or on a device."""

import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shadergen.arguments import as_bytes
from shadergen.emulator import Dispatch as EmulatedDispatch, EmulatorOptions, Resource, Storage, emulate
from shadergen.generate import _worker
from shadergen.generate._cache import Cache
from shadergen.generate._compiler import find_compiler
from shadergen.generate._job import Source
from shadergen.runtime import DeviceChoice, target_of
from shadergen.runtime._dispatch import Launcher, Step
from shadergen.runtime._pipeline import Pipeline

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


def by_id(dispatch):
    given = dispatch.constants or {}
    return {c.id: given[key] for c in interface_of(dispatch.built).constants for key in (c.name, c.id) if key in given}


def checked(dispatch, width=32, **options):
    """The arrays afterwards, and the emulator's report. Every buffer must end up defined."""
    interface, arrays = interface_of(dispatch.built), [array.copy() for array in dispatch.arrays]
    bindings = {
        (0, b.binding): [Resource(b.name, Storage(as_bytes(array)), output=True, itemsize=array.itemsize)]
        for b in interface.bindings
        if b.used
        for array in [arrays[b.binding]]
    }
    spirv, names = dispatch.built.spirv, interface.variables
    work = EmulatedDispatch(spirv, dispatch.groups, bindings, dispatch.push, by_id(dispatch), variable_names=names)
    return arrays, emulate(work, EmulatorOptions(width, **options))


def emulated(dispatch, width=32, **options):
    """For correct code: an error finding is a false alarm."""
    arrays, report = checked(dispatch, width, **options)
    assert [fault.message for fault in report.findings if fault.severity == "error"] == []
    return arrays


def native(dispatch):
    """Called in a worker, as a process can have only one width of lavapipe."""
    device = DeviceChoice().open()
    interface, width = interface_of(dispatch.built), target_of(device).subgroups.size
    pipeline = Pipeline(device._context, dispatch.built.spirv, interface, by_id(dispatch), width=width)
    buffers = [device.array(np.asarray(array)) for array in dispatch.arrays]
    Launcher(pipeline).run(
        Step(pipeline, dispatch.groups, dispatch.push, [buffers[b.binding]._region for b in pipeline.bindings])
    )
    return [buffer.numpy() for buffer in buffers]
