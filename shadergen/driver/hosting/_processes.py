"""What Linux tells of processes."""

import contextlib
import ctypes
import os
import shlex
from pathlib import Path

_LONGEST_COMMAND = 100
_PR_SET_CHILD_SUBREAPER = 36


def command_line(process: int) -> str:
    """On one line, and shortened."""
    try:
        program, *arguments = map(os.fsdecode, Path(f"/proc/{process}/cmdline").read_bytes()[:-1].split(b"\0"))
    except OSError:
        return f"process {process}"
    words = " ".join(shlex.join([os.path.basename(program), *arguments]).encode(errors="replace").decode().split())
    return words if len(words) <= _LONGEST_COMMAND else words[:_LONGEST_COMMAND] + "..."


def adopt_orphans() -> None:
    """From now on, a descendant whose parent ends becomes this process's child."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), *[ctypes.c_ulong(0)] * 3)


def descendants() -> list[int]:
    """Those of this process that are still running."""
    children: dict[int, list[int]] = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):  # it has just ended
            state, parent = (path / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            children.setdefault(int(parent), []).extend([int(path.name)] * (state != b"Z"))
    found = [os.getpid()]
    for process in found:
        found += children.get(process, ())
    return found[1:]
