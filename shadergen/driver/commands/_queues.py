"""Queues, fences and semaphores. Work runs in the command that submits it, or in the one that unblocks it."""

import bisect
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from shadergen.driver._calls import Driver, NotYet, command, creates, extension, items, vk
from shadergen.driver._journal import Blocked
from shadergen.driver.hazards import EVERYTHING, HOST, Dependency, Hazards, Scope, Token, first_scope, second_scope

if TYPE_CHECKING:
    from shadergen.driver.commands._devices import Device


class Wait(NamedTuple):
    """Holds a queue up."""

    is_over: Callable[[], bool]


Work = Callable[["Queue"], object] | Wait


class Line:
    """A queue or the host, as far as signals go."""

    def __init__(self, hazards: Hazards, name: object) -> None:
        self.hazards, self._name = hazards, name
        self.finished: dict[Any, int] = {}  # as in a Token

    def signal(self, scope: Scope = EVERYTHING, earlier: Token | None = None) -> Token:
        """`scope` has the stages that the signal waits for, and the writes that it makes available."""
        token = Token({**self.finished, self._name: self.hazards.commands} if scope == EVERYTHING else {})
        sources = [(self._name, scope), *([(earlier, EVERYTHING)] if earlier else [])]
        self.hazards.synchronize([Dependency(source, first, token, EVERYTHING) for source, first in sources])
        return token

    def follow(self, token: Token | None, scope: Scope = EVERYTHING) -> None:
        if token and scope.ordered:
            self.hazards.synchronize([Dependency(token, EVERYTHING, self._name, scope)])
            self.finished |= {queue: n for queue, n in token.finished.items() if n > self.finished.get(queue, 0)}


class Queue(Line):
    def __init__(self, scheduler: "Scheduler") -> None:
        super().__init__(scheduler.hazards, self)
        self.scheduler, self.pending, self.labels = scheduler, deque[Work](), list[str]()


class Signal:
    """A fence, an event or a semaphore."""

    def __init__(self, value: int = 0, *, is_timeline: bool = False) -> None:
        self.value, self.is_timeline = value, is_timeline
        self._signals: list[tuple[int, Token | None]] = [(value, None)]

    def set(self, line: Line, value: int = 1, scope: Scope = EVERYTHING) -> None:
        """Each signal of a timeline semaphore follows the one before."""
        earlier = self._signals if self.is_timeline else []
        earlier.append((value, line.signal(scope, earlier[-1][1] if earlier else None)))
        self.value, self._signals = value, earlier

    def reset(self, *_: object) -> None:
        self.value = 0

    def has_reached(self, value: int = 1) -> bool:
        return self.value >= value

    def token(self, value: int = 1) -> Token | None:
        """That of the signal which first reached the value."""
        at = bisect.bisect_left(self._signals, value, key=lambda signal: signal[0])
        return self._signals[min(at, len(self._signals) - 1)][1]


@dataclass
class _Signalling:
    signal: Signal
    value: int = 1
    scope: Scope = EVERYTHING

    def __call__(self, queue: Queue) -> None:
        self.signal.set(queue, self.value, self.scope)


class Scheduler:
    """Runs the queues of one device."""

    def __init__(self, d: Driver) -> None:
        self._driver, self._queues, self._is_blocked = d, list[Queue](), False
        self.hazards = Hazards()
        self.before_work: dict[object, Callable[[], None]] = {}
        self.host = Line(self.hazards, HOST)

    def new_queue(self) -> Queue:
        self._queues.append(Queue(self))
        return self._queues[-1]

    def advance(self) -> None:
        """Runs all that can run. If that is given up, the signals remain, so that nothing waits for ever."""
        for prepare in list(self.before_work.values()):
            prepare()
        while queue := next((q for q in self._queues if q.pending and not _is_held(q.pending[0])), None):
            if not isinstance(work := queue.pending.popleft(), Wait):
                try:
                    work(queue)
                except BaseException as error:
                    for q in () if self._driver.observer.goes_on_after(error) else self._queues:
                        q.pending = deque(w for w in q.pending if isinstance(w, _Signalling))
        if (is_blocked := any(queue.pending for queue in self._queues)) != self._is_blocked:
            self._is_blocked = is_blocked
            self._driver.observer.note(Blocked(1 if is_blocked else -1))

    def host_has_seen(self, tokens: Iterable[Token | None]) -> None:
        """What the host submits from now on follows these signals."""
        before = self.host.finished.copy()
        for token in tokens:
            self.host.follow(token)
        if not self._is_blocked and self.host.finished != before:
            self.hazards.forget_finished(self.host.finished)

    def when_idle(self, queues: list[Queue]) -> NotYet | None:
        if any(queue.pending for queue in queues):
            return NotYet()
        self.host_has_seen([queue.signal() for queue in queues])
        return None


def _is_held(work: Work) -> bool:
    return isinstance(work, Wait) and not work.is_over()


class _SemaphoreUse(NamedTuple):
    semaphore: Signal
    value: int
    stages: int = vk.PIPELINE_STAGE_ALL_COMMANDS_BIT

    @property
    def target(self) -> int:
        return self.value if self.semaphore.is_timeline else 1

    def after_waiting(self, queue: Queue) -> None:
        """It makes all that is available visible. A binary semaphore is reset."""
        queue.follow(self.semaphore.token(self.target), second_scope(self.stages).with_all_accesses())
        if not self.semaphore.is_timeline:
            self.semaphore.reset()

    def signalling(self) -> _Signalling:
        return _Signalling(self.semaphore, self.target, first_scope(self.stages).with_all_accesses())


def _enqueue(queue: Queue, waits: list[_SemaphoreUse], buffers: Iterable[Any], signals: list[_SemaphoreUse]) -> None:
    submitted = queue.scheduler.host.signal()
    queue.pending.append(lambda queue: queue.follow(submitted))
    for wait in waits:
        queue.pending += Wait(partial(wait.semaphore.has_reached, wait.target)), wait.after_waiting
    for commands in buffers:
        queue.pending += commands.work
    queue.pending += (signal.signalling() for signal in signals)


def _start(queue: Queue, fence: Signal | None) -> None:
    if fence:
        queue.pending.append(_Signalling(fence))
    queue.scheduler.advance()


def _uses(d: Driver, semaphores: Any, count: int, values: Any) -> list[_SemaphoreUse]:
    return [_SemaphoreUse(d.get(semaphores[n]), values[n] if values else 0) for n in range(count)]


@command("QueueSubmit")
def _submit(d: Driver, queue: Queue, count: int, infos: Any, fence: Signal | None) -> None:
    for info in items(infos, count):
        values = extension(info, "TimelineSemaphoreSubmitInfo")
        awaited = values.pWaitSemaphoreValues if values and values.waitSemaphoreValueCount else None
        reached = values.pSignalSemaphoreValues if values and values.signalSemaphoreValueCount else None
        waits = _uses(d, info.pWaitSemaphores, info.waitSemaphoreCount, awaited)
        if info.pWaitDstStageMask:
            waits = [wait._replace(stages=info.pWaitDstStageMask[n]) for n, wait in enumerate(waits)]
        signals = _uses(d, info.pSignalSemaphores, info.signalSemaphoreCount, reached)
        _enqueue(queue, waits, map(d.get, items(info.pCommandBuffers, info.commandBufferCount)), signals)
    _start(queue, fence)


@command("QueueSubmit2")
def _submit2(d: Driver, queue: Queue, count: int, infos: Any, fence: Signal | None) -> None:
    def uses(infos: Any, count: int) -> list[_SemaphoreUse]:
        return [_SemaphoreUse(d.get(s.semaphore), s.value, s.stageMask) for s in items(infos, count)]

    for info in items(infos, count):
        _enqueue(
            queue,
            uses(info.pWaitSemaphoreInfos, info.waitSemaphoreInfoCount),
            [d.get(c.commandBuffer) for c in items(info.pCommandBufferInfos, info.commandBufferInfoCount)],
            uses(info.pSignalSemaphoreInfos, info.signalSemaphoreInfoCount),
        )
    _start(queue, fence)


@command("QueueWaitIdle")
def _queue_idle(d: Driver, queue: Queue) -> NotYet | None:
    return queue.scheduler.when_idle([queue])


@command("DeviceWaitIdle")
def _device_idle(d: Driver, device: "Device") -> NotYet | None:
    return device.scheduler.when_idle(list(device.queues.values()))


def _host_wait(device: "Device", awaited: list[_SemaphoreUse], nanoseconds: int, *, for_all: bool) -> NotYet | None:
    reached = [use for use in awaited if use.semaphore.has_reached(use.target)]
    if len(reached) < (len(awaited) if for_all else 1):
        return NotYet(nanoseconds)
    device.scheduler.host_has_seen(use.semaphore.token(use.target) for use in reached)
    return None


@creates("Fence")
def _fence(d: Driver, device: "Device", info: Any) -> Signal:
    return Signal(info.flags & vk.FENCE_CREATE_SIGNALED_BIT)


@command("ResetFences", cannot_fail=True)
def _reset_fences(d: Driver, device: "Device", count: int, fences: Any) -> None:
    for fence in items(fences, count):
        d.get(fence).reset()


@command("GetFenceStatus")
def _fence_status(d: Driver, device: "Device", fence: Signal) -> int:
    return vk.NOT_READY if _host_wait(device, [_SemaphoreUse(fence, 1)], 0, for_all=True) else vk.SUCCESS


@command("WaitForFences")
def _wait_for_fences(d: Driver, device: "Device", count: int, fences: Any, for_all: int, timeout: int) -> NotYet | None:
    return _host_wait(device, _uses(d, fences, count, None), timeout, for_all=bool(for_all))


@creates("Semaphore")
def _semaphore(d: Driver, device: "Device", info: Any) -> Signal:
    type = extension(info, "SemaphoreTypeCreateInfo")
    is_timeline = bool(type) and type.semaphoreType == vk.SEMAPHORE_TYPE_TIMELINE
    return Signal(type.initialValue if is_timeline else 0, is_timeline=is_timeline)


@command("GetSemaphoreCounterValue")
def _counter(d: Driver, device: "Device", semaphore: Signal, out: Any) -> None:
    out[0] = semaphore.value
    device.scheduler.host_has_seen([semaphore.token(semaphore.value)])


@command("SignalSemaphore")
def _signal(d: Driver, device: "Device", info: Any) -> None:
    d.get(info.semaphore).set(device.scheduler.host, info.value)
    device.scheduler.advance()


@command("WaitSemaphores")
def _wait_for_semaphores(d: Driver, device: "Device", info: Any, timeout: int) -> NotYet | None:
    awaited = _uses(d, info.pSemaphores, info.semaphoreCount, info.pValues)
    return _host_wait(device, awaited, timeout, for_all=not info.flags & vk.SEMAPHORE_WAIT_ANY_BIT)
