"""Long-lived child processes for native code that may crash or hang: compilers and drivers.

The standard pools do not fit: they cannot say which task killed a worker or stop one that hangs,
and they import the user's main script again.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent import futures
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from shadergen.base.errors import ShadergenError

Task = TypeVar("Task")
Answer = TypeVar("Answer")

# The package's folder goes last on the path, so that it shadows nothing.
_START = "import sys; sys.path.append(sys.argv[1]); from shadergen.base.workers import _serve; _serve()"
_START_SECONDS = 60  # for a worker to start and import a task's code, which a short time limit does not count
_to_parent: IO[bytes] | None = None


class WorkerLost(ShadergenError):
    """A task crashed its process or ran out of time. `doing` is the last thing that it announced."""

    doing = ""
    timed_out = False


def announce(doing: str) -> None:
    """Tell the parent what this worker starts now. The time limit starts again."""
    if _to_parent:
        _send(_to_parent, ("doing", doing))


def discard_native_output() -> None:
    """In a worker, drop what C libraries print to standard output from now on."""
    if _to_parent:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(Path(__file__).parents[2])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ, **env},  # there is a worker for each core already
        )
        self.messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_receive, args=(self.process.stdout, self.messages), daemon=True).start()

    def call(self, function: Callable[[Task], Answer], task: Task, timeout: float) -> Answer:
        assert self.process.stdin
        with contextlib.suppress(OSError, ValueError):  # a dead worker is reported below
            _send(self.process.stdin, (function, task))
        doing, limit = "", max(timeout, _START_SECONDS)
        while True:
            try:
                kind, value = self.messages.get(timeout=limit)
            except queue.Empty:
                kind, value = "late", None
            if kind == "doing":
                doing, limit = value, timeout
            elif kind == "answer":
                return value  # type: ignore[no-any-return]
            elif kind == "raised":
                raise value
            else:
                lost = WorkerLost(f"did not finish in {limit:g} s" if kind == "late" else self._death())
                lost.doing, lost.timed_out = doing, kind == "late"
                self.kill()
                raise lost

    def _death(self) -> str:
        code = self.process.wait()
        return f"crashed ({signal.strsignal(-code) if code < 0 else f'exit status {code}'})"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        assert self.process.stdin
        with contextlib.suppress(OSError):
            self.process.stdin.close()


class Pool:
    """Up to `size` workers, started when first needed and replaced when lost."""

    def __init__(self, size: int | None = None, env: Mapping[str, str] | None = None) -> None:
        self.size = size or cpu_count()
        self._env = env or {}
        self._idle: list[_Worker] = []
        self._all: set[_Worker] = set()
        self._lock = threading.Lock()
        self._closed = False

    def call(self, function: Callable[[Task], Answer], task: Task, timeout: float) -> Answer:
        with self._lock:
            if self._closed:
                raise WorkerLost("was stopped")
            self._idle = [worker for worker in self._idle if worker.process.poll() is None]
            worker = self._idle.pop() if self._idle else _Worker(self._env)
            self._all.add(worker)
        try:
            return worker.call(function, task, timeout)
        finally:
            with self._lock:
                self._idle.append(worker)

    def map(
        self, function: Callable[[Task], Answer], tasks: Iterable[Task], timeout: float
    ) -> Iterator[tuple[Task, Answer | WorkerLost]]:
        """Answers as they finish. Tasks are drawn only a little ahead, which bounds memory."""
        threads = futures.ThreadPoolExecutor(self.size)
        running: dict[futures.Future[Answer], Task] = {}

        def drain(keep: int) -> Iterator[tuple[Task, Answer | WorkerLost]]:
            while len(running) > keep:
                for done in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                    error = done.exception()
                    yield running.pop(done), error if isinstance(error, WorkerLost) else done.result()

        try:
            for task in tasks:
                running[threads.submit(self.call, function, task, timeout)] = task
                yield from drain(3 * self.size)
            yield from drain(0)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
        for worker in self._all:
            worker.kill()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _receive(pipe: IO[bytes], messages: "queue.SimpleQueue[Any]") -> None:
    try:
        with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(pipe))
    finally:
        messages.put(("ended", None))


def _serve() -> None:
    global _to_parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    _to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what drivers and cases files print must not reach the pipe
    sys.stdout = sys.stderr
    tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            _receive(os.fdopen(os.dup(0), "rb"), tasks)
        except Exception:
            traceback.print_exc()
        os._exit(1)  # the parent is gone: end even in the middle of a hung task

    threading.Thread(target=listen, daemon=True).start()
    while (message := tasks.get())[0] != "ended":
        function, task = message
        reply: tuple[str, object]
        try:
            announce("")
            reply = "answer", function(task)
        except (ShadergenError, OSError) as error:
            reply = "raised", error
        except Exception:
            reply = "raised", RuntimeError("in a worker:\n" + traceback.format_exc())
        try:
            _send(_to_parent, reply)
        except BrokenPipeError:
            os._exit(1)
