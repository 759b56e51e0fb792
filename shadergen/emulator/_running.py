"""Runs a dispatch's workgroups in slices, within the budget, and on several threads where they are independent."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Literal

from shadergen.emulator._errors import OverBudget
from shadergen.emulator._library import library
from shadergen.emulator._machine import Machine

Ending = Literal["finished", "endless", "over_budget"]
# Work is counted in steps times lanes. A slice takes some milliseconds, after which Python can take an interrupt.
_SLICE = 20_000_000
_WORTH_SHARING = 10_000_000  # the least work for each thread
_SLICES_PER_THREAD = 16


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Run:
    """`start` gives a new machine. With more than one thread, they must be able to undo the dispatch."""

    def __init__(self, start: Callable[[], Machine], groups: int, budget: int, threads: int) -> None:
        self._start, self._groups, self._budget, self._threads = start, groups, budget, threads
        self.machines: list[Machine] = []
        self.helper_seconds: list[float] = []

    def close(self) -> None:
        while self.machines:
            self.machines.pop().close()

    def finish(self) -> Ending:
        self.machines.append(leader := self._start())
        done, size, total = 0, 1, self._groups
        while done < total:
            size = min(size, total - done)
            if not leader.run(done, size, is_last=done + size == total):
                return "endless"
            done, work = done + size, leader.results.work
            expected = work * total // done
            if done < total and expected > self._budget and work > self._budget // 64:  # it would not finish
                return "over_budget"
            size = max(min(_SLICE * done // work, 64 * done), 1)
            threads = min(self._threads, (expected - work) // _WORTH_SHARING, total - done)
            if threads > 1 and expected < self._budget // 2:
                if self._share(threads, done, min(size, math.ceil((total - done) / threads / _SLICES_PER_THREAD))):
                    return "finished"
                library().undo_dispatch(leader.handle)
                self.close()
                self._threads = 1
                return self.finish()
        return "finished"

    def _share(self, threads: int, first: int, size: int) -> bool:
        """False if the outcome may not be what one thread would give."""
        leader, failed = self.machines[0], threading.Event()
        for _ in range(threads - 1):
            self.machines.append(self._start())
            library().help(self.machines[-1].handle, leader.handle)
        starts: Iterator[int] = iter(range(first, self._groups, size))

        def work(machine: Machine) -> None:
            try:
                while not failed.is_set() and (start := next(starts, None)) is not None:
                    ended = machine.run(start, min(size, self._groups - start), is_last=True)
                    if not ended or machine.results.groups_conflict or machine.results.work > self._budget // threads:
                        failed.set()
            except OverBudget:
                failed.set()

        def help(machine: Machine) -> None:
            work(machine)
            self.helper_seconds.append(time.thread_time())

        helpers = [threading.Thread(target=help, args=(machine,)) for machine in self.machines[1:]]
        try:
            for helper in helpers:
                helper.start()
            work(leader)
        except BaseException:
            failed.set()
            raise
        finally:
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
        pairs = combinations([machine.handle for machine in self.machines], 2)
        return not failed.is_set() and not any(library().conflict(*pair) for pair in pairs)
