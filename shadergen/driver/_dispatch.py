"""Runs a recorded dispatch in the emulator, on the program's own memory."""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from shadergen.arguments import IMAGE_AXES, SCALARS, scalar_dtype
from shadergen.base.errors import DeviceError
from shadergen.driver._calls import Driver, command, unsupported
from shadergen.driver._commands import CommandBuffer
from shadergen.driver._descriptors import BufferRange, Texture
from shadergen.driver._journal import Printed, Ran
from shadergen.driver._memory import Buffer, Span
from shadergen.driver._pipelines import Pipeline, beyond_limit
from shadergen.driver._saved import snapshot
from shadergen.emulator import (
    ADDRESS_STEP,
    Dispatch,
    OverBudget,
    Resource,
    Storage,
    Unsupported,
    emulate,
    require_support,
)
from shadergen.findings import UNWRITTEN_BUFFER, UNWRITTEN_TEXEL, Finding
from shadergen.manifest import Binding

Groups = tuple[int, int, int]
_GRAIN = 16  # a storage starts at a multiple of this, so that it can be viewed as any scalar type


class _Storages:
    """The emulator's view of some spans. Those that overlap share one storage, so that races between them show."""

    def __init__(self, spans: Iterable[Span]) -> None:
        merged: list[Span] = []
        for memory, start, size in sorted(spans, key=lambda span: (id(span.memory), span.start)):
            start, end = start // _GRAIN * _GRAIN, -(-(start + size) // _GRAIN) * _GRAIN
            if merged and merged[-1].memory is memory and start < (reach := merged[-1].start + merged[-1].size):
                start, end = merged.pop().start, max(end, reach)
            merged.append(Span(memory, start, end - start))
        self._parts = [(span, Storage(span.data, span.defined)) for span in merged]

    def resource(self, name: str, span: Span, **more: Any) -> Resource:
        whole, storage = next(
            p for p in reversed(self._parts) if p[0].memory is span.memory and p[0].start <= span.start
        )
        return Resource(
            name, storage, span.start - whole.start, span.size, output=True, may_stay_unwritten=True, **more
        )


def _can_replay(fault: Finding, dispatch: Dispatch) -> bool:
    """A replay gives each binding a buffer of its own, all of it defined."""
    resources = list(dispatch.resources())
    has_overlap = any(
        a is not b and a.storage is b.storage and a.offset < b.offset + b.size and b.offset < a.offset + a.size
        for a in resources
        if a.name in fault.names
        for b in resources
    )
    return fault.cause not in (UNWRITTEN_BUFFER, UNWRITTEN_TEXEL) and not (fault.kind == "race" and has_overlap)


class _Launch:
    """The state of a command buffer when a dispatch was recorded."""

    def __init__(self, d: Driver, commands: CommandBuffer) -> None:
        if not commands.pipeline:
            raise DeviceError("the program recorded a dispatch with no pipeline bound")
        self._driver, self._device, self._pipeline = d, commands.device, commands.pipeline
        size = commands.pipeline.interface.push_bytes
        self._sets, self._push = dict(commands.sets), bytes(commands.push[:size]).ljust(size, b"\0")

    def run(self, groups: Groups) -> None:
        d, pipeline = self._driver, self._pipeline
        if not all(groups):
            return
        d.dispatches += 1
        bound = {binding: self._bound(binding) for binding in pipeline.interface.bindings if binding.used}
        for fault in self._beyond_limits(groups, bound):
            pipeline.report(fault, groups)
        dispatch = self._prepare(groups, bound)
        is_saved = d.observer.wants_dispatches and pipeline.match
        saved = snapshot(dispatch, pipeline.name, pipeline.options) if is_saved else None
        started, where = time.thread_time(), f"{pipeline.name}, in dispatch {d.dispatches}"
        try:
            report = emulate(dispatch, pipeline.options)
        except (OverBudget, Unsupported) as error:
            raise DeviceError(f"{where}: {error.message}") from None
        variants = pipeline.match.variants if pipeline.match else []
        d.observer.note(Ran(pipeline.name, variants, pipeline.width, time.thread_time() - started, d.take_seconds()))
        if report.printed:
            d.observer.note(Printed(pipeline.name, report.printed))
        for fault in report.findings:
            pipeline.report(fault, groups, saved if _can_replay(fault, dispatch) else None)
        if not report.finished and all(fault.kind != "endless" for fault in report.findings):
            raise DeviceError(f"{where}: it passes the emulator's budget; --max-steps raises it")

    def _prepare(self, groups: Groups, bound: dict[Binding, tuple[Span, Any]]) -> Dispatch:
        """A module that uses addresses may reach any buffer that has one."""
        pipeline, interface = self._pipeline, self._pipeline.interface
        uses_addresses = "PhysicalStorageBufferAddresses" in pipeline.sizes.needs.capabilities
        addressed = {n: b.span() for n, b in list(self._device.addressable.items()) if uses_addresses and b.is_usable}
        storages = _Storages([*(span for span, _ in bound.values()), *addressed.values()])
        pushed = {m.name: int.from_bytes(self._push[m.offset :][:8], "little") for m in interface.push_constants}
        names = {address // ADDRESS_STEP: name for name, address in pushed.items()}
        return Dispatch(
            pipeline.spirv,
            groups,
            {(b.set, b.binding): [storages.resource(b.name, span, **more)] for b, (span, more) in bound.items()},
            self._push,
            pipeline.constants,
            {n: storages.resource(names.get(n, "a buffer"), span) for n, span in addressed.items()},
            interface.variables,
            interface.push_constants,
        )

    def _bound(self, binding: Binding) -> tuple[Span, dict[str, Any]]:
        """Its bytes, and what else the emulator needs to know of it."""
        found = self._sets[binding.set].descriptor(binding.binding) if binding.set in self._sets else None
        if isinstance(found, BufferRange) and found.buffer and not binding.dimension:
            itemsize = scalar_dtype(binding.element).itemsize if binding.element in SCALARS else 1
            span = found.buffer.span(found.offset, found.size)
            return span, {"members": binding.members, "itemsize": itemsize if span.size % itemsize == 0 else 1}
        if isinstance(found, Texture) and (view := found.view) and binding.dimension in IMAGE_AXES:
            if view.is_swizzled:
                raise unsupported(f"the swizzled image view that {self._pipeline.name} has as {binding.name}")
            if found.sampler and found.sampler.plain_axes < IMAGE_AXES[binding.dimension] and self._pipeline.samples:
                where = f"{binding.name} in {self._pipeline.name}"
                raise unsupported(f"the sampler of {where}: it has only nearest filtering, clamped to the edge")
            extent = view.image.extent[: IMAGE_AXES[binding.dimension]]
            return view.image.span(), {"format": view.format, "extent": extent, "itemsize": view.image.texel_bytes}
        require_support(self._pipeline.spirv)  # it names the kinds of binding that it lacks
        place = f"set {binding.set}, binding {binding.binding} ({binding.name})"
        raise DeviceError(
            f"{self._pipeline.name}: the program has bound no {binding.kind.replace('_', ' ')} to {place}"
        )

    def _beyond_limits(self, groups: Groups, bound: dict[Binding, tuple[Span, Any]]) -> Iterator[Finding]:
        pose = self._driver.pose
        for axis, limit in enumerate(pose.target.limits.maxComputeWorkGroupCount):
            if groups[axis] > limit:
                name = f"maxComputeWorkGroupCount[{axis}]"
                yield beyond_limit(f"{name} is {limit}; the dispatch has {groups[axis]}", name)
        for binding, (span, _) in bound.items():
            if not binding.dimension:
                kind = binding.kind.partition("_")[0].title()
                if span.size > pose.limit(name := f"max{kind}BufferRange"):
                    yield beyond_limit(f"{name} is {pose.limit(name)}; {binding.name} has {span.size} bytes", name)
                # A span starts from its memory, in which a buffer is sure to be aligned only to 256 bytes.
                if span.start % min(pose.limit(name := f"min{kind}BufferOffsetAlignment") or 1, 256):
                    yield beyond_limit(
                        f"{name} is {pose.limit(name)}; the offset of {binding.name} is no multiple of it", name
                    )


@command("CmdBindPipeline")
def _bind(d: Driver, commands: CommandBuffer, point: int, pipeline: Pipeline) -> None:
    commands.pipeline = pipeline


@command("CmdDispatch")
def _dispatch(d: Driver, commands: CommandBuffer, x: int, y: int, z: int) -> None:
    commands.work.append(partial(_Launch(d, commands).run, (x, y, z)))


@command("CmdDispatchBase")
def _dispatch_base(d: Driver, commands: CommandBuffer, *counts: int) -> None:
    if any(counts[:3]):
        raise unsupported("vkCmdDispatchBase with a base other than zero")
    _dispatch(d, commands, *counts[3:])


@command("CmdDispatchIndirect")
def _dispatch_indirect(d: Driver, commands: CommandBuffer, buffer: Buffer, offset: int) -> None:
    launch = _Launch(d, commands)
    commands.work.append(lambda: launch.run(tuple(buffer.span(offset, 12).data.view(np.uint32).tolist())))
