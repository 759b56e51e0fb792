"""Runs a dispatch's workgroups in slices, within the budget.

Two shortcuts are tried where the workgroups seem independent: several threads, and batches of narrow workgroups that
run as one, which spreads the cost of an instruction over more lanes. If the outcome may differ from that of running
them one by one, it is undone. Any fault in a batch counts as such, since it would name the wrong invocation.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Literal

from shadergen.emulator._errors import OverBudget
from shadergen.emulator._library import library
from shadergen.emulator._machine import Machine
from shadergen.emulator.translate import Program

Ending = Literal["finished", "endless", "over_budget"]
# Work is counted in steps times lanes. A slice takes some milliseconds, after which Python can take an interrupt.
_SLICE = 20_000_000
_WORTH_SHARING = 10_000_000  # the least work for each thread
_SLICES_PER_THREAD = 16
_BATCH_LANES, _LEAST_BATCHES = 256, 4
_MOST_BATCHED_REGISTERS = 4096  # a batch multiplies their memory


def batch_size(program: Program, groups: int) -> int:
    if not program.may_batch or program.register_count > _MOST_BATCHED_REGISTERS:
        return 1
    return max(min(_BATCH_LANES // program.lanes, groups // _LEAST_BATCHES), 1)


class Run:
    """`start` gives a new machine for batches of a size. For either shortcut, it must be able to undo the dispatch."""

    def __init__(
        self,
        start: Callable[[int], Machine],
        groups: int,
        budget: int,
        threads: int,
        batch: int,
        progress: Callable[[float], None] | None,
    ) -> None:
        self._progress = progress or (lambda part: None)
        self._start, self._groups, self._budget, self._threads, self._batch = start, groups, budget, threads, batch
        self.batches_failed = False
        self.machines: list[Machine] = []
        self.helper_seconds: list[float] = []

    def close(self) -> None:
        while self.machines:
            self.machines.pop().close()

    def finish(self) -> Ending:
        self.machines.append(leader := self._start(1))
        done, size, total = 0, 1, self._groups
        while done < total:
            size = min(size, total - done)
            if not leader.run(done, size, is_last=done + size == total):
                return "endless"
            done, work = done + size, leader.results.work
            self._progress(done / total)
            expected = work * total // done
            if done < total and expected > self._budget and work > self._budget // 64:  # it would not finish
                return "over_budget"
            size = max(min(_SLICE * done // work, 64 * done), 1)
            threads = max(min(self._threads, (expected - work) // _WORTH_SHARING, total - done), 1)
            batch = 1 if leader.results.fault_count else self._batch
            if done < total and threads * batch > 1 and expected < self._budget // 2:
                share = min(size, math.ceil((total - done) / threads / _SLICES_PER_THREAD))
                if self._share(threads, batch, done, math.ceil(share / batch) * batch):
                    return "finished"
                library().undo_dispatch(leader.handle)
                self.close()
                if batch > 1:  # threads alone may still do
                    self.batches_failed = True
                else:
                    self._threads = 1
                self._batch = 1
                return self.finish()
        return "finished"

    def _share(self, threads: int, batch: int, first: int, size: int) -> bool:
        """False if the outcome may not be what the leader alone would give."""
        leader, failed = self.machines[0], threading.Event()
        for _ in range(threads if batch > 1 else threads - 1):
            self.machines.append(self._start(batch))
            library().help(self.machines[-1].handle, leader.handle)
        own, *others = self.machines[-threads:]
        starts: Iterator[int] = iter(range(first, self._groups, size))

        def work(machine: Machine) -> None:
            try:
                while not failed.is_set() and (start := next(starts, None)) is not None:
                    self._progress(start / self._groups)
                    ended = machine.run(start, min(size, self._groups - start), is_last=True)
                    results = machine.results
                    is_in_doubt = results.groups_conflict or (batch > 1 and results.fault_count)
                    if not ended or is_in_doubt or results.work > self._budget // threads:
                        failed.set()
            except OverBudget:
                failed.set()

        def help(machine: Machine) -> None:
            work(machine)
            self.helper_seconds.append(time.thread_time())

        helpers = [threading.Thread(target=help, args=(machine,)) for machine in others]
        try:
            for helper in helpers:
                helper.start()
            work(own)
        except BaseException:
            failed.set()
            raise
        finally:
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
        pairs = combinations([machine.handle for machine in self.machines], 2)
        return not failed.is_set() and not any(library().conflict(*pair) for pair in pairs)
