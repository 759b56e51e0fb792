"""Dispatches that are recorded once, with the barriers that they need, and replayed."""

from typing import TYPE_CHECKING, Any, Self

from shadergen._errors import ArgumentError, DeviceError
from shadergen.runtime._context import Owner
from shadergen.runtime._dispatch import Step, descriptors_for, require_open
from shadergen.runtime._timing import time_commands

if TYPE_CHECKING:
    from shadergen.runtime._device import Device


class Sequence:
    """Made by `Device.record`. It keeps the buffers of its calls alive."""

    def __init__(self, device: "Device") -> None:
        self._device, self._context = device, device._context
        self._steps: list[Step] = []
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
        # One step for each pipeline and buffer is all that replaying has to check.
        uses = {id(used): s for s in self._steps for used in (s.pipeline, *(a for a, _ in s.buffers))}
        self._witnesses = list({id(step): step for step in uses.values()}.values())
        for step in self._witnesses:
            require_open(step)
        owner = Owner(self._context)
        self._descriptors = descriptors_for(owner, [step.pipeline for step in self._steps])
        for descriptors, step in zip(self._descriptors, self._steps, strict=True):
            descriptors.point(step)
        self._commands = self._context.command_buffer(owner)
        self._context.begin(self._commands)
        self._record(self._commands[0], 1)
        self._context.end(self._commands)
        self._owner = owner

    def _record(self, commands: Any, repeats: int) -> None:
        read, written, previous = set[int](), set[int](), None
        for descriptors, step in list(zip(self._descriptors, self._steps, strict=True)) * repeats:
            uses = list(zip(step.pipeline.bindings, step.buffers, strict=True))
            touches = {allocation.serial for _, (allocation, _) in uses}
            writes = {allocation.serial for binding, (allocation, _) in uses if binding.access != "read"}
            if touches & written or writes & read:
                self._context.after_dispatch(commands)
                read, written = set(), set()
            read |= touches
            written |= writes
            descriptors.dispatch(commands, step, previous)
            previous = step

    def _require_ready(self) -> None:
        self._context.require_open()
        if self._owner is None:
            raise ArgumentError("the sequence is not recorded yet: make its calls inside `with`, and run it after")
        if not self._owner.close.alive:
            raise DeviceError("the sequence is closed")
        for step in self._witnesses:
            require_open(step)

    def run(self) -> None:
        """Replay the calls, and wait for them."""
        with self._context.lock:
            self._require_ready()
            self._context.run(self._commands)

    def time(self, repeats: int = 1) -> float:
        """Replay the calls `repeats` times back to back. Returns the device's seconds for one replay."""
        if not isinstance(repeats, int) or repeats < 1:
            raise ArgumentError(f"repeats must be an integer of at least 1, not {repeats}")
        with self._context.lock:
            self._require_ready()
            return time_commands(self._context, lambda commands: self._record(commands, repeats)) / repeats

    def close(self) -> None:
        with self._context.lock:
            if self._owner:
                self._owner.close()
                self._steps, self._witnesses = [], []
