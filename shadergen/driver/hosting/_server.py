"""The process that serves one process of the program. The journal takes all that it finds."""

import contextlib
import os
import select
import socket
import struct
import threading
import time
import traceback
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from shadergen.base.errors import ShadergenError
from shadergen.base.files import write_atomically
from shadergen.driver._calls import Driver, NotYet, Refusal
from shadergen.driver._journal import Declined, Entry, Found, Journal, Problem, Reached
from shadergen.driver._registry import NAMES
from shadergen.driver._settings import Settings
from shadergen.driver.hosting._forwarding import DONE, FORK, MESSAGE, NOT_YET, STOP, caller
from shadergen.driver.hosting._processes import command_line
from shadergen.driver.hosting._shared_memory import SharedMemory

_SECONDS_TO_FINISH = 2  # for a dispatch whose process has ended


def _in_words(error: BaseException) -> str:
    if isinstance(error, ShadergenError):
        return error.message
    return "the driver failed, which may be a bug in shadergen:\n" + "".join(traceback.format_exception(error))


class _Writer:
    def __init__(self, journal: Journal, process: int) -> None:
        self._journal, self._seen = journal, set[object]()
        self.process, self.activity = command_line(process), ""

    def note(self, entry: Entry) -> None:
        if isinstance(entry, Problem | Declined):
            if (key := getattr(entry, "key", "") or repr(entry)) in self._seen:
                return
            self._seen.add(key)
        self._journal.append(entry)

    def found(self, found: Found, modules: dict[str, bytes], dispatch: Callable[[], bytes] | None) -> None:
        finding = found.finding
        if (key := (finding.pipeline, *finding.widths, finding.module_key, found.other_shader)) in self._seen:
            return
        self._seen.add(key)
        for digest, spirv in modules.items():
            if not (path := self._journal.module_path(digest)).exists():
                write_atomically(path, spirv)
        if dispatch and not found.is_allowed:
            found.saved = f"{os.getpid()}-{finding.dispatch}.npz"
            if not (path := self._journal.folder / found.saved).exists():
                write_atomically(path, dispatch())
        self._journal.append(replace(found, finding=replace(finding, process=self.process)))

    def busy(self, pipeline: str, part: float) -> None:
        self.activity = f"{pipeline} ({part:.0%})" if part < 1 else ""

    def goes_on_after(self, error: BaseException) -> bool:
        self.note(Problem(_in_words(error)))
        return True


class Server:
    """It ends with its process, or as soon as `lifeline`, a pipe from `shadergen run`, is closed."""

    def __init__(self, connection: socket.socket, settings: Settings, journal: Journal, lifeline: int) -> None:
        self._connection, self._journal, self._lifeline = connection, journal, lifeline
        process, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        self._writer, self._memory = _Writer(journal, process), SharedMemory()
        self._is_tidying = False  # after its process, which may have freed gigabytes as it ended
        self._caller = cache(partial(caller, Driver(settings, self._writer, self._memory)))

    def serve(self) -> NoReturn:
        self._journal.append(Reached("loaded"))
        threading.Thread(target=self._watch, daemon=True).start()
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._connection, [bytes([DONE])], [self._memory.file])
            while request := self._connection.recv(1):
                if (reply := self._run_messages()) == STOP:
                    self._end()
                if request[0] == FORK:
                    self._fork()
                else:
                    self._connection.send(bytes([reply]))
        self._is_tidying = True
        self._run_messages()  # those for which the process did not wait
        self._end()

    def _end(self) -> NoReturn:
        self._journal.append(Reached("ended", time.process_time()))
        self._journal.activity_path().unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._connection.send(bytes([STOP]))
        os._exit(0)

    def _run_messages(self) -> int:
        channel, data, result = self._memory.channel, self._memory.bytes, None
        at, end, channel.used = channel.first_message, channel.used, channel.first_message
        while at < end:
            number, size, *words = MESSAGE.unpack_from(data, at)
            at += size
            try:
                result = self._caller(number)(words)
            except Refusal as refusal:
                self._writer.note(Declined(f"{NAMES[number]}: {refusal.message}", is_refusal=True))
                result = refusal.code
            except Exception as error:
                self._writer.note(Problem(f"{_in_words(error)}\nthe program was stopped there", stops_program=True))
                return STOP
        if isinstance(result, NotYet):
            channel.result = result.nanoseconds
            return NOT_YET
        channel.result = result or 0
        return DONE

    def _fork(self) -> None:
        """The copy serves the child. The stub is still waiting, so the program has not forked yet."""
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)  # an earlier copy may have ended
        (ours, theirs), copy = socket.socketpair(), self._memory.copy()
        if not os.fork():
            theirs.close()
            self._connection.close()
            self._connection = ours
            self._memory.become(copy)
            self._writer.process = f"a fork of {self._writer.process}"
            self.serve()
        with ours, theirs:
            os.close(copy)
            socket.send_fds(self._connection, [bytes([DONE])], [theirs.fileno()])

    def _watch(self) -> None:
        """Tells of a long dispatch, and ends one for which nobody waits any more."""
        watched, path = select.poll(), self._journal.activity_path()
        watched.register(self._connection, select.POLLRDHUP)
        watched.register(self._lifeline, select.POLLIN)
        with contextlib.suppress(OSError):  # the folder may be gone
            while not (events := dict(watched.poll(1000))):
                _publish(path, self._writer.activity)
            if self._lifeline not in events:
                time.sleep(_SECONDS_TO_FINISH)
                if not self._is_tidying:
                    self._writer.note(Problem(f"{self._writer.process} ended before the work that it had submitted"))
                    self._end()
                watched.unregister(self._connection)
                watched.poll()
        os._exit(1)


def _publish(path: Path, activity: str) -> None:
    if activity:
        path.write_text(activity, encoding="utf-8")
    else:
        path.unlink(missing_ok=True)
