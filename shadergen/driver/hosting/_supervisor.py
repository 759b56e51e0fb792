"""The process between `shadergen run` and the program. It lasts until all the program's descendants have ended."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from shadergen.driver._journal import Exited, Journal, Problem
from shadergen.driver._settings import Settings
from shadergen.driver.hosting._forwarding import tables
from shadergen.driver.hosting._processes import adopt_orphans, command_line, descendants
from shadergen.driver.hosting._server import Server

# Windows, which has no SIGHUP, imports this file too.
STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM))
_SECONDS_TO_END = 3  # after SIGTERM; CI soon kills a job that lingers, and the report with it
_SECONDS_TO_LINGER = 5  # before we say what we are waiting for


def in_child(work: Callable[[], object]) -> int:
    """Forks, and gives the child's id. The child does nothing else."""
    if child := os.fork():
        return child
    try:
        work()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


class Supervisor:
    """`lifeline` is a pipe from `shadergen run`. Its end, like a signal, ends the program. `alive` is the pipe
    back, which ends with this process."""

    def __init__(self, settings: Settings, journal: Journal, lifeline: int, alive: int) -> None:
        self._settings, self._journal, self._lifeline, self._alive = settings, journal, lifeline, alive
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._program, self._status = 0, 0
        self._ended_at: float | None = None
        adopt_orphans()
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (*STOPPING_SIGNALS, signal.SIGCHLD):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, lambda number, frame: None)
        self._listener = socket.socket(socket.AF_UNIX)
        # Only this user can enter the folder. Its own path may be longer than a socket's can be.
        self._listener.bind(f"/proc/self/fd/{os.open(journal.folder, os.O_PATH)}/socket")
        self._listener.listen()

    def run(self, command: Sequence[str], variables: Mapping[str, str], *, to_stderr: bool) -> NoReturn:
        try:
            program = subprocess.Popen(command, env=variables, stdout=2 if to_stderr else None, close_fds=False)
        except OSError as error:
            self._journal.append(Problem(f"cannot start {command[0]}: {error.strerror}", stops_program=True))
            os._exit(1)
        self._program = program.pid
        tables()  # once for all servers
        if not (has_ended := self._serve()):
            self._end_all()
        self._journal.append(Exited(self._status, was_interrupted=not has_ended))
        os._exit(0)

    def _serve(self) -> bool:
        """False if it is interrupted."""
        while self._has_children():
            ready, _, _ = select.select([self._listener.fileno(), self._signals, self._lifeline], [], [], 1)
            if self._lifeline in ready or (self._signals in ready and self._is_told_to_stop()):
                return False
            if self._listener.fileno() in ready:
                with self._listener.accept()[0] as connection:
                    in_child(lambda: self._become_server(connection))
            if self._ended_at and time.monotonic() > self._ended_at + _SECONDS_TO_LINGER:
                self._ended_at = None
                self._name_the_rest()
        return not self._is_told_to_stop()

    def _is_told_to_stop(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            return any(number in STOPPING_SIGNALS for number in os.read(self._signals, 1 << 16))
        return False

    def _become_server(self, connection: socket.socket) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number in STOPPING_SIGNALS:  # it ends with its process
            signal.signal(number, signal.SIG_IGN)
        os.close(self._alive)
        self._listener.close()
        Server(connection, self._settings, self._journal, self._lifeline).serve()

    def _has_children(self) -> bool:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._program:
                    self._status, self._ended_at = os.waitstatus_to_exitcode(ended[1]), time.monotonic()
        except ChildProcessError:
            return False
        return True

    def _name_the_rest(self) -> None:
        for line in {command_line(process) for process in descendants()} - {command_line(os.getpid())}:
            print(f"shadergen: the program has ended; waiting for its child {line}", file=sys.stderr, flush=True)

    def _end_all(self) -> None:
        _signal_all(signal.SIGTERM)
        deadline = time.monotonic() + _SECONDS_TO_END
        while self._has_children():
            if time.monotonic() > deadline:
                _signal_all(signal.SIGKILL)
            time.sleep(0.02)


def _signal_all(number: int) -> None:
    for process in descendants():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process, number)
