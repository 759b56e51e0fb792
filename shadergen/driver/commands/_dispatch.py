"""Runs a recorded dispatch in the emulator, on the program's own memory."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from shadergen.arguments import descriptor_name, is_image, uses_addresses
from shadergen.base.errors import DeviceError
from shadergen.driver._calls import Driver, command, vk
from shadergen.driver._journal import Printed, Ran, Visited
from shadergen.driver.commands._agreement import about_binding, of_descriptors
from shadergen.driver.commands._command_buffers import CommandBuffer
from shadergen.driver.commands._memory import Bound, Buffer, DeviceMemory, Span
from shadergen.driver.commands._pipelines import beyond_limit
from shadergen.driver.commands._queues import Queue
from shadergen.driver.commands._resources import Storages, View, view_of
from shadergen.driver.commands._subjects import Subject, runs_of
from shadergen.driver.hazards import Access, Use
from shadergen.emulator import (
    DEFAULT_STEPS,
    Dispatch,
    EmulatorOptions,
    Footprint,
    OverBudget,
    Resource,
    Sampler,
    Unsupported,
    emulate,
    require_support,
)
from shadergen.findings import UNWRITTEN_PUSH, UNWRITTEN_TEXEL, Finding
from shadergen.manifest import Binding
from shadergen.saved import SavedDispatch, addresses_in, encode_saved
from shadergen.spirv import reflect_alone

Groups = tuple[int, int, int]
_Bound = list[tuple[Binding, list[View | Sampler | None]]]
# With no budget, a workgroup is taken to be endless after so many steps, of all its invocations or of one. A core
# of a GPU would need about a second for them, and soon after that drivers give a dispatch up.
_ENDLESS_WORK, _MOST_STEPS = 40 * 10**9, 300 * 10**6
_NO_BUDGET = 2**48
_EMPTY = View(Bound(0), Span(DeviceMemory(0, np.zeros(0, np.uint8)), 0, 0))
_READS = {"uniform_buffer": Use.UNIFORM_READ} | dict.fromkeys(
    ("sampled_image", "combined_image_sampler", "uniform_texel_buffer"), Use.SAMPLED_READ
)


class _Launch:
    """The state of a command buffer when a dispatch was recorded."""

    def __init__(self, d: Driver, commands: CommandBuffer) -> None:
        if not commands.pipeline:
            raise DeviceError("the program recorded a dispatch with no pipeline bound")
        self._driver, self._device, self._pipeline = d, commands.device, commands.pipeline
        size = commands.pipeline.interface.push_bytes
        self._sets, self._push = dict(commands.sets), commands.push[:size].ljust(size, b"\0")
        pushed = commands.pushed[:size].ljust(size, b"\0")
        self._pushed = pushed if 0 in pushed and not commands.pipeline.short_push_range else None

    def run(self, groups: Groups, base: Groups, queue: Queue) -> None:
        if all(groups):
            subject = self._subject(groups, queue)
            subject.check(queue, self._execute(subject, groups, base))

    def run_indirect(self, buffer: Buffer, offset: int, queue: Queue) -> None:
        span = buffer.span(offset, 12)
        x, y, z = span.data.view(np.uint32).tolist()
        subject = self._subject((x, y, z), queue)
        runs = runs_of(np.array([offset]), span.size)
        read = Access(subject, Use.INDIRECT_READ, span.memory, buffer.offset, runs, lambda site: buffer.name)
        if span.defined is not None and span.defined.min() != 0xFF:
            message = f"its workgroup counts, at offset {offset} of {buffer.name}, were never written"
            subject.report(Finding("interface", f"the dispatch is indirect, and {message}", cause="indirect_counts"))
        subject.check(queue, [read, *(self._execute(subject, (x, y, z), (0, 0, 0)) if x * y * z else ())])

    def _subject(self, groups: Groups, queue: Queue) -> Subject:
        d = self._driver
        d.dispatches += 1
        return Subject(d, "vkCmdDispatchIndirect", self._pipeline, d.dispatches, groups, tuple(queue.labels))

    def _execute(self, subject: Subject, groups: Groups, base: Groups) -> list[Access]:
        """Gives what it touched. If it cannot run, what it may write counts as written, so that nothing follows."""
        pipeline, bound = self._pipeline, _Bound()
        try:
            if pipeline.sizes.problem:
                raise Unsupported("its module is not valid")
            bound += [(binding, self._views(subject, binding)) for binding in pipeline.bindings]
            if absent := [binding.name for binding, views in bound if not any(views)]:
                raise Unsupported(f"nothing usable is bound as {absent[0]}")
            for finding in self._beyond_limits(groups, base, bound):
                subject.report(finding)
            return self._emulate(subject, bound, *self._dispatch(groups, base, bound))
        except (OverBudget, Unsupported) as error:
            for view in (view for binding, views in bound if binding.access != "read" for view in views):
                if isinstance(view, View) and view.span.defined is not None:
                    view.span.defined[:] = 0xFF
            raise DeviceError(f"{pipeline.name} was not run to its end: {error.message}") from None
        finally:
            self._driver.observer.busy(pipeline.name, 1)

    def _emulate(self, subject: Subject, bound: _Bound, dispatch: Dispatch, storages: Storages) -> list[Access]:
        d, pipeline = self._driver, self._pipeline
        saved = self._snapshot(dispatch) if d.settings.saves else None
        if unoptimized := d.settings.unoptimized.get(pipeline.shader.variant):
            self._count_visits(dispatch, unoptimized)
        started = time.thread_time()
        report = emulate(dispatch, self._options())
        seconds = time.thread_time() - started + report.helper_seconds
        variants = pipeline.match.variants if pipeline.match else []
        d.observer.note(Ran(pipeline.name, pipeline.shader, variants, pipeline.width, seconds))
        if report.printed:
            d.observer.note(Printed(pipeline.name, pipeline.width, report.printed))
        for finding in report.findings:
            subject.report(_with_the_hosts_part(finding, storages), saved)
        is_endless = any(finding.kind == "endless" for finding in report.findings)
        pipeline.has_been_endless |= is_endless
        if not report.finished and not is_endless:
            raise OverBudget("it passes the emulator's budget; --max-steps raises it")
        kinds = {r: binding.kind for binding, _ in bound for r in dispatch.bindings[binding.set, binding.binding] if r}
        return [_access(subject, f, storages.views[f.resource], kinds.get(f.resource, "")) for f in report.footprints]

    def _count_visits(self, dispatch: Dispatch, unoptimized: bytes) -> None:
        """A binding that the optimiser dropped need not be bound. A sampler stands for it, and reads as zeros."""
        used = reflect_alone(unoptimized).interface.bindings
        before = self._copy(dispatch)
        bindings = {(b.set, b.binding): before.bindings.get((b.set, b.binding), [Sampler()]) for b in used}
        options = replace(self._options(), checks=False, footprints=False, follows_open_results=False)
        counts = emulate(replace(before, spirv=unoptimized, bindings=bindings), options).visits.counts()
        self._driver.observer.note(Visited(self._pipeline.shader.variant, [(*way, n) for way, n in counts.items()]))

    def _options(self) -> EmulatorOptions:
        """A pipeline that has been endless once gets less patience."""
        d, pipeline = self._driver, self._pipeline
        patient = min(_ENDLESS_WORK // math.prod(pipeline.sizes.local_size), _MOST_STEPS)
        steps = d.settings.steps or (DEFAULT_STEPS if pipeline.has_been_endless else max(patient, DEFAULT_STEPS))
        return EmulatorOptions(
            pipeline.width,
            steps,
            robust=pipeline.robust,
            work_steps=d.settings.steps or _NO_BUDGET,
            follows_open_results=True,
            footprints=True,
            progress=partial(d.observer.busy, pipeline.name),
        )

    def _views(self, subject: Subject, binding: Binding) -> list[View | Sampler | None]:
        """An array may have gaps that the shader never reaches. So may a binding that is marked as partially bound."""
        spirv, bound = self._pipeline.spirv, self._sets.get(binding.set)
        descriptors = bound.descriptors(binding) if bound else [None]
        views = [view_of(descriptor, binding) for descriptor in descriptors]
        is_told = binding in self._pipeline.misdeclared
        for finding in () if is_told else of_descriptors(spirv, binding, descriptors):
            is_told = True
            subject.report(finding)
        if any(views):
            return views
        require_support(spirv)  # it names the kinds of binding that it lacks
        declared = bound and bound.set.layout.bindings.get(binding.binding)
        if declared and declared.flags & vk.DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT and not is_told:
            return [Sampler() if binding.kind == "sampler" else _EMPTY]
        if not is_told:
            problem = "what the host wrote there is destroyed or empty" if descriptors[0] else "the host never wrote it"
            subject.report(about_binding(spirv, binding, "unbound", problem if bound else "that set is not bound"))
        return views

    def _dispatch(self, groups: Groups, base: Groups, bound: _Bound) -> tuple[Dispatch, Storages]:
        """A module that uses addresses may reach any buffer that has one."""
        pipeline, interface, addressed = self._pipeline, self._pipeline.interface, {}
        if uses_addresses(pipeline.sizes.needs):
            addressed = {n: View(b, b.span()) for n, b in self._device.addressable.items() if b.is_usable}
        views = [view for _, own in bound for view in own if isinstance(view, View)]
        storages = Storages(view.span for view in (*views, *addressed.values()))
        bindings = {
            (binding.set, binding.binding): [
                storages.resource(descriptor_name(binding, n), view) if isinstance(view, View) else view
                for n, view in enumerate(own)
            ]
            for binding, own in bound
        }
        reached = {n: storages.resource(view.owner.name, view) for n, view in addressed.items()}
        names = interface.variables, interface.push_constants, pipeline.entry
        given = self._push, pipeline.constants, reached
        return Dispatch(pipeline.spirv, groups, bindings, *given, *names, base, self._pushed), storages

    def _copy(self, dispatch: Dispatch) -> Dispatch:
        """With copies of what the dispatch may change."""
        pipeline, dispatch = self._pipeline, replace(dispatch, addressed=_reachable(dispatch))
        written = [r for b in pipeline.bindings if b.access != "read" for r in dispatch.bindings[b.set, b.binding]]
        changing = {r.storage for r in (*written, *dispatch.addressed.values()) if isinstance(r, Resource)}
        copies = {storage: storage.copy() for storage in changing}
        return dispatch.with_resources(lambda r: replace(r, storage=copies.get(r.storage, r.storage)))

    def _snapshot(self, dispatch: Dispatch) -> Callable[[], bytes]:
        """The file is made only if it is asked for."""
        pipeline = self._pipeline
        saved = SavedDispatch(self._copy(dispatch), pipeline.width, pipeline.robust)
        return partial(encode_saved, saved, pipeline.shader.variant or pipeline.name)

    def _beyond_limits(self, groups: Groups, base: Groups, bound: _Bound) -> Iterator[Finding]:
        device = self._driver.properties
        for axis, limit in enumerate(device.target.limits.maxComputeWorkGroupCount):
            if base[axis] + groups[axis] > limit:
                name = f"maxComputeWorkGroupCount[{axis}]"
                yield beyond_limit(f"{name} is {limit}; the dispatch has {base[axis] + groups[axis]}", name)
        for binding, views in bound:
            for view in views:
                if isinstance(view, View) and view is not _EMPTY and not is_image(binding):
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


def _access(subject: Subject, footprint: Footprint, view: View, kind: str) -> Access:
    use = Use.STORAGE_WRITE if footprint.writes else _READS.get(kind, Use.STORAGE_READ)
    return Access(
        subject, use, view.span.memory, view.span.start, footprint.runs, footprint.name_at, footprint.is_atomic
    )


def _with_the_hosts_part(finding: Finding, storages: Storages) -> Finding:
    """Some undefined values are the host's fault. And the host may have names of its own for what is concerned."""
    owners = {r.name: view.owner for r, view in storages.views.items() if r.name in finding.names}
    message, kind = finding.message, finding.kind
    if finding.cause == UNWRITTEN_PUSH:
        kind = "interface"
    elif finding.cause == UNWRITTEN_TEXEL and getattr(owners.get(finding.names[0]), "has_lost_texels", False):
        kind, message = "interface", f"{message}; a transition from VK_IMAGE_LAYOUT_UNDEFINED threw its texels away"
    for name, owner in owners.items():
        message += f"; the host calls {name} {owner.debug_name!r}" * (owner.debug_name not in ("", name))
    return msgspec.structs.replace(finding, kind=kind, message=message)


@command("CmdDispatch")
def _dispatch(d: Driver, commands: CommandBuffer, x: int, y: int, z: int) -> None:
    commands.work.append(partial(_Launch(d, commands).run, (x, y, z), (0, 0, 0)))


@command("CmdDispatchBase")
def _dispatch_base(d: Driver, commands: CommandBuffer, x: int, y: int, z: int, *counts: int) -> None:
    commands.work.append(partial(_Launch(d, commands).run, (counts[0], counts[1], counts[2]), (x, y, z)))


@command("CmdDispatchIndirect")
def _dispatch_indirect(d: Driver, commands: CommandBuffer, buffer: Buffer, offset: int) -> None:
    commands.work.append(partial(_Launch(d, commands).run_indirect, buffer, offset))
