"""Queues, fences and semaphores. Work runs on the thread that submits it, or on the one that unblocks it."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from shadergen.driver._calls import Driver, command, creates, extension, items, vk
from shadergen.driver._journal import Blocked

if TYPE_CHECKING:
    from shadergen.driver._devices import Device

_LONGEST_WAIT = 1e9  # seconds; Python refuses far longer ones


class Wait(NamedTuple):
    """Holds a queue up."""

    is_over: Callable[[], bool]


Work = Callable[[], object] | Wait


class Queue:
    def __init__(self, device: "Device") -> None:
        self.device, self.pending = device, deque[Work]()


@dataclass(eq=False)
class Signal:
    """A fence, an event or a semaphore."""

    value: int = 0
    is_timeline: bool = False

    def set(self, value: int = 1) -> None:
        self.value = value

    def has_reached(self, value: int = 1) -> bool:
        return self.value >= value


@dataclass
class _SetSignal:
    signal: Signal
    value: int

    def __call__(self) -> None:
        self.signal.set(self.value)


def advance(d: Driver, device: "Device") -> None:
    """Runs all that can run. After a failure only the signals remain, so that nothing waits for ever."""
    while ready := next((q.pending for q in device.queues if q.pending and not _is_held(q.pending[0])), None):
        if not isinstance(work := ready.popleft(), Wait):
            try:
                work()
            except BaseException as error:
                d.observer.failed(error)
                for queue in device.queues:
                    queue.pending = deque(w for w in queue.pending if isinstance(w, _SetSignal))
    if (is_blocked := any(queue.pending for queue in device.queues)) != device.is_blocked:
        device.is_blocked = is_blocked
        d.observer.note(Blocked(1 if is_blocked else -1))
    d.lock.notify_all()


def _is_held(work: Work) -> bool:
    return isinstance(work, Wait) and not work.is_over()


def wait(d: Driver, is_over: Callable[[], bool], nanoseconds: float = float("inf")) -> int:
    return vk.SUCCESS if d.lock.wait_for(is_over, min(nanoseconds / 1e9, _LONGEST_WAIT)) else vk.TIMEOUT


def _enqueue(
    d: Driver,
    queue: Queue,
    waits: Iterable[tuple[Any, int]],
    buffers: Iterable[Any],
    signals: Iterable[tuple[Any, int]],
) -> None:
    for semaphore, value in ((d.get(handle), value) for handle, value in waits):
        queue.pending.append(Wait(partial(semaphore.has_reached, value if semaphore.is_timeline else 1)))
        if not semaphore.is_timeline:  # waiting for a binary semaphore resets it
            queue.pending.append(_SetSignal(semaphore, 0))
    for handle in buffers:
        queue.pending += d.get(handle).work
    for semaphore, value in ((d.get(handle), value) for handle, value in signals):
        queue.pending.append(_SetSignal(semaphore, value if semaphore.is_timeline else 1))


def _start(d: Driver, queue: Queue, fence: Signal | None) -> None:
    if fence:
        queue.pending.append(_SetSignal(fence, 1))
    advance(d, queue.device)


def _with_values(semaphores: Any, count: int, values: Any) -> list[tuple[Any, int]]:
    return [(semaphores[n], values[n] if values else 0) for n in range(count)]


@command("QueueSubmit")
def _submit(d: Driver, queue: Queue, count: int, infos: Any, fence: Signal | None) -> None:
    for info in items(infos, count):
        values = extension(info, "TimelineSemaphoreSubmitInfo")
        awaited = values.pWaitSemaphoreValues if values and values.waitSemaphoreValueCount else None
        reached = values.pSignalSemaphoreValues if values and values.signalSemaphoreValueCount else None
        _enqueue(
            d,
            queue,
            _with_values(info.pWaitSemaphores, info.waitSemaphoreCount, awaited),
            items(info.pCommandBuffers, info.commandBufferCount),
            _with_values(info.pSignalSemaphores, info.signalSemaphoreCount, reached),
        )
    _start(d, queue, fence)


@command("QueueSubmit2")
def _submit2(d: Driver, queue: Queue, count: int, infos: Any, fence: Signal | None) -> None:
    for info in items(infos, count):
        _enqueue(
            d,
            queue,
            [(s.semaphore, s.value) for s in items(info.pWaitSemaphoreInfos, info.waitSemaphoreInfoCount)],
            [c.commandBuffer for c in items(info.pCommandBufferInfos, info.commandBufferInfoCount)],
            [(s.semaphore, s.value) for s in items(info.pSignalSemaphoreInfos, info.signalSemaphoreInfoCount)],
        )
    _start(d, queue, fence)


@command("QueueWaitIdle")
def _queue_idle(d: Driver, queue: Queue) -> int:
    return wait(d, lambda: not queue.pending)


@command("DeviceWaitIdle")
def _device_idle(d: Driver, device: "Device") -> int:
    return wait(d, lambda: not any(queue.pending for queue in device.queues))


@creates("Fence")
def _fence(d: Driver, device: "Device", info: Any) -> Signal:
    return Signal(info.flags & vk.FENCE_CREATE_SIGNALED_BIT)


@command("ResetFences")
def _reset_fences(d: Driver, device: "Device", count: int, fences: Any) -> None:
    for fence in items(fences, count):
        d.get(fence).set(0)


@command("GetFenceStatus")
def _fence_status(d: Driver, device: "Device", fence: Signal) -> int:
    return vk.SUCCESS if fence.has_reached() else vk.NOT_READY


@command("WaitForFences")
def _wait_for_fences(d: Driver, device: "Device", count: int, fences: Any, for_all: int, nanoseconds: int) -> int:
    awaited = [d.get(fence) for fence in items(fences, count)]
    return wait(d, lambda: (all if for_all else any)(fence.has_reached() for fence in awaited), nanoseconds)


@creates("Semaphore")
def _semaphore(d: Driver, device: "Device", info: Any) -> Signal:
    type = extension(info, "SemaphoreTypeCreateInfo")
    return Signal(type.initialValue, type.semaphoreType == vk.SEMAPHORE_TYPE_TIMELINE) if type else Signal()


@command("GetSemaphoreCounterValue")
def _counter(d: Driver, device: "Device", semaphore: Signal, out: Any) -> None:
    out[0] = semaphore.value


@command("SignalSemaphore")
def _signal(d: Driver, device: "Device", info: Any) -> None:
    d.get(info.semaphore).set(info.value)
    advance(d, device)


@command("WaitSemaphores")
def _wait_for_semaphores(d: Driver, device: "Device", info: Any, nanoseconds: int) -> int:
    awaited = [(d.get(s), value) for s, value in _with_values(info.pSemaphores, info.semaphoreCount, info.pValues)]
    combine = any if info.flags & vk.SEMAPHORE_WAIT_ANY_BIT else all
    return wait(d, lambda: combine(semaphore.has_reached(value) for semaphore, value in awaited), nanoseconds)
