"""Runs plans on a device or in the emulator, in worker processes that log each result at once."""

from shadergen.verify.executing._explaining import Answer, Question, answer
from shadergen.verify.executing._log import ON_DEVICE, AllRejected, Entry, Outcome, Started, Stopped
from shadergen.verify.executing._native import Native
from shadergen.verify.executing._task import Task
from shadergen.verify.executing._tasks import execute

__all__ = [
    "ON_DEVICE",
    "AllRejected",
    "Answer",
    "Entry",
    "Native",
    "Outcome",
    "Question",
    "Started",
    "Stopped",
    "Task",
    "answer",
    "execute",
]
