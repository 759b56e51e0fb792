"""Dispatches that are recorded once, with the barriers that they need, and replayed."""

from typing import Any, Self

from shadergen.base.errors import ArgumentError, DeviceError
from shadergen.runtime._context import Owner
from shadergen.runtime._dispatch import Step, descriptors_for, require_open
from shadergen.runtime._memory import Memory, Region
from shadergen.runtime._stream import Stream
from shadergen.runtime._timing import time_commands
from shadergen.runtime._transfer import Transfer


def _uses(step: Step | Transfer) -> tuple[set[Memory], set[Memory]]:
    """All that a step is given, and the part of it that it may write."""
    if isinstance(step, Transfer):
        return {*step.reads, *step.writes}, set(step.writes)
    bound = zip(step.pipeline.bindings, step.regions, strict=False)
    return {region.memory for region in step.all_regions}, {region.memory for b, region in bound if b.access != "read"}


class Sequence:
    """Made by `Device.record`. It keeps the buffers and images of its calls alive."""

    def __init__(self, device: Stream) -> None:
        self._device, self._context = device, device._context
        self._steps: list[Step | Transfer] = []
        self._owner: Owner | None = None

    def __enter__(self) -> Self:
        if self._device._recording.steps is not None or self._owner:
            raise ArgumentError("a sequence is recorded once, and not inside another")
        self._device._recording.steps = self._steps
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._device._recording.steps = None
        if failure is None:
            with self._context.lock:
                self._finish()
        else:
            self._steps.clear()

    def _finish(self) -> None:
        dispatches = [step for step in self._steps if isinstance(step, Step)]
        self._pipelines = list({step.pipeline: None for step in dispatches})
        self._memories = {memory for step in self._steps for memory in _uses(step)[0]}
        self._require_parts_open()
        owner = Owner(self._context)
        self._descriptors = descriptors_for(owner, [step.pipeline for step in dispatches])
        for descriptors, step in zip(self._descriptors, dispatches, strict=True):
            descriptors.update(step)
        is_plain = all(isinstance(step, Step) and not isinstance(step.groups, Region) for step in self._steps)
        self._barrier = self._context.after_dispatch if is_plain else self._context.after_anything
        self._commands = self._context.command_buffer(owner)
        self._context.begin(self._commands)
        self._record(self._commands[0], 1)
        self._context.end(self._commands)
        self._owner = owner

    def _record(self, commands: Any, repeats: int) -> None:
        """A kernel that uses addresses may touch any buffer, so it stands between barriers."""
        read, written, previous, after_addresses = set[Memory](), set[Memory](), None, False
        descriptors = iter(self._descriptors * repeats)
        for number, step in enumerate(self._steps * repeats):
            touches, writes = _uses(step)
            uses_addresses = isinstance(step, Step) and step.pipeline.uses_addresses
            if touches & written or writes & read or after_addresses or (uses_addresses and number):
                self._barrier(commands)
                read, written = set(), set()
            read |= touches
            written |= writes
            after_addresses = uses_addresses
            if isinstance(step, Step):
                next(descriptors).dispatch(commands, step, previous)
                previous = step
            else:
                step.record(commands)

    def _require_parts_open(self) -> None:
        for pipeline in self._pipelines:
            require_open(pipeline)
        for memory in self._memories:
            memory.require_open()

    def _require_ready(self) -> None:
        self._context.require_open()
        if self._owner is None:
            raise ArgumentError("the sequence is not recorded yet: make its calls inside `with`, and run it after")
        if not self._owner.close.alive:
            raise DeviceError("the sequence is closed")
        self._require_parts_open()

    def run(self) -> None:
        """Replay the calls, and wait for them. Inside another `record()`, they become part of that."""
        with self._context.lock:
            self._require_ready()
            if (outer := self._device._recording.steps) is not None:
                outer.extend(self._steps)
            else:
                self._context.run(self._commands)

    def time(self, repeats: int = 1) -> float:
        """Replay the calls `repeats` times back to back. Returns the device's seconds for one replay."""
        if not isinstance(repeats, int) or repeats < 1:
            raise ArgumentError(f"repeats must be an integer of at least 1, not {repeats}")
        self._device._refuse_while_recording("a sequence cannot be timed")
        with self._context.lock:
            self._require_ready()
            return time_commands(self._context, lambda commands: self._record(commands, repeats)) / repeats

    def close(self) -> None:
        with self._context.lock:
            if self._owner:
                self._owner.close()
                self._steps, self._pipelines, self._memories = [], [], set()
