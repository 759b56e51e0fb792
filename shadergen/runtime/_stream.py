"""Where a device's work goes: straight to its queue, or into the sequence that the thread is recording."""

import threading

from shadergen.base.errors import ArgumentError
from shadergen.runtime._context import Context
from shadergen.runtime._dispatch import Step
from shadergen.runtime._memory import Staging
from shadergen.runtime._transfer import Transfer


class _Recording(threading.local):
    steps: list[Step | Transfer] | None = None


class Stream:
    """The part of a `Device` that its buffers, images and sequences work with."""

    def __init__(self, context: Context) -> None:
        self._context, self._staging, self._recording = context, Staging(context), _Recording()

    def _perform(self, transfer: Transfer) -> None:
        if self._recording.steps is None:
            transfer.run(self._context)
        else:
            self._recording.steps.append(transfer)

    def _refuse_while_recording(self, what: str) -> None:
        if self._recording.steps is not None:
            raise ArgumentError(f"{what} while recording: the recorded calls have not run yet")
