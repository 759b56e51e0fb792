"""Hands tasks to workers, and collects their logs however each one ends."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

from shadergen.base.workers import Pool, WorkerLost
from shadergen.verify.executing import _worker
from shadergen.verify.executing._log import Entry, Started, Stopped, read_log
from shadergen.verify.executing._task import Task

_MOST_TIMEOUTS = 3  # of one variant in the emulator; until then it goes on with the next case
_log_numbers = itertools.count()


def execute(
    tasks: Sequence[Task],
    pool: Pool,
    timeout: float,
    collect: Callable[[Task, list[Entry]], None],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> _worker.FileUse:
    """`collect` gets each task's log, even if this is interrupted. It may get a second, with a task's later cases."""
    waiting, used, done = {_new_log(task): task for task in tasks}, _worker.FileUse(), 0
    try:
        for attempt in range(1, _MOST_TIMEOUTS + 1):
            for (log, task), answer in pool.map(_worker.run, list(waiting.items()), timeout):
                entries = read_log(log)
                if isinstance(answer, WorkerLost):
                    started = entries[-1] if entries and isinstance(entries[-1], Started) else None
                    entries.append(_lost(task, started, answer))
                    if started and answer.timed_out and not task.device and attempt < _MOST_TIMEOUTS:
                        waiting[_new_log(task)] = task._replace(first_case=started.number + 1)
                else:
                    used.add(answer)
                collect(waiting.pop(log), entries)
                progress(done := done + 1, done + len(waiting))
    finally:
        for log, task in waiting.items():
            collect(task, [*read_log(log), Stopped("interrupted", "the command was stopped")])
    return used


def _new_log(task: Task) -> Path:
    return task.scratch / f"{next(_log_numbers)}.log"


def _lost(task: Task, started: Started | None, lost: WorkerLost) -> Stopped:
    if not started:
        return Stopped("timeout" if lost.timed_out else "error", f"the run {lost}")
    reason = f"case {started.case!r}: the {'driver' if task.device else 'emulator'} {lost}"
    return Stopped("timeout" if lost.timed_out else "error", reason, started.case, started.width)
