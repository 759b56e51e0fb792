"""Runs a recorded dispatch in the emulator, on the program's own memory."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shadergen.arguments import descriptor_name, is_image, uses_addresses
from shadergen.base.errors import DeviceError
from shadergen.driver._calls import Driver, command
from shadergen.driver._commands import CommandBuffer
from shadergen.driver._journal import Printed, Ran
from shadergen.driver._memory import Buffer
from shadergen.driver._pipelines import Pipeline, beyond_limit
from shadergen.driver._resources import Storages, View, view_of
from shadergen.emulator import (
    ADDRESS_STEP,
    Dispatch,
    OverBudget,
    Resource,
    Sampler,
    Unsupported,
    emulate,
    require_support,
)
from shadergen.findings import Finding
from shadergen.manifest import Binding
from shadergen.saved import SavedDispatch, addresses_in, encode_saved

Groups = tuple[int, int, int]
_Bound = list[tuple[Binding, list[View | Sampler | None]]]


class _Launch:
    """The state of a command buffer when a dispatch was recorded."""

    def __init__(self, d: Driver, commands: CommandBuffer) -> None:
        if not commands.pipeline:
            raise DeviceError("the program recorded a dispatch with no pipeline bound")
        self._driver, self._device, self._pipeline = d, commands.device, commands.pipeline
        size = commands.pipeline.interface.push_bytes
        self._sets, self._push = dict(commands.sets), bytes(commands.push[:size]).ljust(size, b"\0")

    def run(self, groups: Groups, base: Groups = (0, 0, 0)) -> None:
        d, pipeline = self._driver, self._pipeline
        if not all(groups):
            return
        d.dispatches += 1
        bound = [(binding, self._views(binding)) for binding in pipeline.bindings]
        for finding in self._beyond_limits(groups, base, bound):
            pipeline.report(finding, groups)
        dispatch = self._dispatch(groups, base, bound)
        saved = self._snapshot(dispatch) if d.observer.wants_dispatches and pipeline.match else None
        started, where = time.thread_time(), f"{pipeline.name}, in dispatch {d.dispatches}"
        try:
            report = emulate(dispatch, pipeline.options)
        except (OverBudget, Unsupported) as error:
            raise DeviceError(f"{where}: {error.message}") from None
        variants = pipeline.match.variants if pipeline.match else []
        seconds, helpers = time.thread_time() - started, report.helper_seconds
        d.observer.note(Ran(pipeline.name, variants, pipeline.width, seconds + helpers, d.take_seconds() + helpers))
        if report.printed:
            d.observer.note(Printed(pipeline.name, pipeline.width, report.printed))
        for finding in report.findings:
            pipeline.report(finding, groups, saved)
        if not report.finished and all(finding.kind != "endless" for finding in report.findings):
            raise DeviceError(f"{where}: it passes the emulator's budget; --max-steps raises it")

    def _views(self, binding: Binding) -> list[View | Sampler | None]:
        if bound := self._sets.get(binding.set):
            views = [view_of(descriptor, binding) for descriptor in bound.descriptors(binding)]
            if views[0] or binding.count != 1:  # an array may have gaps that the shader never reaches
                return views
        require_support(self._pipeline.spirv)  # it names the kinds of binding that it lacks
        kind, place = binding.kind.replace("_", " "), f"set {binding.set}, binding {binding.binding} ({binding.name})"
        raise DeviceError(f"{self._pipeline.name}: the program has bound no {kind} to {place}")

    def _dispatch(self, groups: Groups, base: Groups, bound: _Bound) -> Dispatch:
        """A module that uses addresses may reach any buffer that has one."""
        pipeline, interface = self._pipeline, self._pipeline.interface
        addressed, names = {}, {}
        if uses_addresses(pipeline.sizes.needs):
            addressed = {
                n: View(buffer.span()) for n, buffer in list(self._device.addressable.items()) if buffer.is_usable
            }
            pushed = {m.name: int.from_bytes(self._push[m.offset :][:8], "little") for m in interface.push_constants}
            names = {address // ADDRESS_STEP: name for name, address in pushed.items()}
        views = [view for _, own in bound for view in own if isinstance(view, View)]
        storages = Storages(view.span for view in (*views, *addressed.values()))
        bindings = {
            (binding.set, binding.binding): [
                storages.resource(descriptor_name(binding, n), view) if isinstance(view, View) else view
                for n, view in enumerate(own)
            ]
            for binding, own in bound
        }
        return Dispatch(
            pipeline.spirv,
            groups,
            bindings,
            self._push,
            pipeline.constants,
            {n: storages.resource(names.get(n, "a buffer"), view) for n, view in addressed.items()},
            interface.variables,
            interface.push_constants,
            pipeline.entry,
            base,
        )

    def _snapshot(self, dispatch: Dispatch) -> Callable[[], bytes]:
        """Copies what the dispatch may change, before it does. The file is made only if it is asked for."""
        pipeline, dispatch = self._pipeline, replace(dispatch, addressed=_reachable(dispatch))
        written = [r for b in pipeline.bindings if b.access != "read" for r in dispatch.bindings[b.set, b.binding]]
        changing = {r.storage for r in (*written, *dispatch.addressed.values()) if isinstance(r, Resource)}
        copies = {storage: storage.copy() for storage in changing}
        before = dispatch.with_resources(lambda r: replace(r, storage=copies.get(r.storage, r.storage)))
        return partial(encode_saved, SavedDispatch(before, pipeline.width, pipeline.options.robust), pipeline.name)

    def _beyond_limits(self, groups: Groups, base: Groups, bound: _Bound) -> Iterator[Finding]:
        device = self._driver.properties
        for axis, limit in enumerate(device.target.limits.maxComputeWorkGroupCount):
            if base[axis] + groups[axis] > limit:
                name = f"maxComputeWorkGroupCount[{axis}]"
                yield beyond_limit(f"{name} is {limit}; the dispatch has {base[axis] + groups[axis]}", name)
        for binding, views in bound:
            for view in views:
                if isinstance(view, View) and not is_image(binding):
                    yield from self._beyond_buffer_limits(binding, view)

    def _beyond_buffer_limits(self, binding: Binding, view: View) -> Iterator[Finding]:
        limit, kind = self._driver.properties.limit, binding.kind.split("_")[-2].title()  # Storage, Uniform or Texel
        if binding.dimension:
            name, size, unit = "maxTexelBufferElements", view.fields["extent"][0], "texels"
        else:
            name, size, unit = f"max{kind}BufferRange", view.span.size, "bytes"
        if size > limit(name):
            yield beyond_limit(f"{name} is {limit(name)}; {binding.name} has {size} {unit}", name)
        # A span starts from its memory, in which a buffer is sure to be aligned only to 256 bytes.
        if view.span.start % min(limit(name := f"min{kind}BufferOffsetAlignment") or 1, 256):
            yield beyond_limit(f"{name} is {limit(name)}; the offset of {binding.name} is no multiple of it", name)


def _reachable(dispatch: Dispatch) -> dict[int, Resource]:
    """The addressed buffers to which the push constants and the bindings lead, directly or through one another."""
    reached: dict[int, Resource] = {}
    waiting = [np.frombuffer(dispatch.push, np.uint8), *(r.data for r in replace(dispatch, addressed={}).resources())]
    while waiting:
        for number in set(addresses_in(waiting.pop(), dispatch.addressed.keys() - reached.keys()).values()):
            reached[number] = dispatch.addressed[number]
            waiting.append(reached[number].data)
    return dict(sorted(reached.items()))


@command("CmdBindPipeline")
def _bind(d: Driver, commands: CommandBuffer, point: int, pipeline: Pipeline) -> None:
    commands.pipeline = pipeline


@command("CmdDispatch")
def _dispatch(d: Driver, commands: CommandBuffer, x: int, y: int, z: int) -> None:
    commands.work.append(partial(_Launch(d, commands).run, (x, y, z)))


@command("CmdDispatchBase")
def _dispatch_base(d: Driver, commands: CommandBuffer, x: int, y: int, z: int, *counts: int) -> None:
    commands.work.append(partial(_Launch(d, commands).run, (counts[0], counts[1], counts[2]), (x, y, z)))


@command("CmdDispatchIndirect")
def _dispatch_indirect(d: Driver, commands: CommandBuffer, buffer: Buffer, offset: int) -> None:
    launch = _Launch(d, commands)
    commands.work.append(lambda: launch.run(tuple(buffer.span(offset, 12).data.view(np.uint32).tolist())))
