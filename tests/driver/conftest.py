import ctypes.util
import json
import os
import subprocess
import sys
import textwrap

import pytest
from bare_device import Bare
from projects import COMMAND, ROOT

from shadergen import ShadergenError


@pytest.fixture
def h():
    return Bare("nvidia")


@pytest.fixture
def complaints(caplog):
    """`complaints(action)` gives the lines of the errors that it raises, and then its warnings."""

    def of(action):
        caplog.clear()
        try:
            action()
        except ShadergenError as error:
            return [*error.message.splitlines(), *caplog.messages]
        return caplog.messages

    return of


@pytest.fixture
def hosted(project):
    """`hosted(code)` gives the command for a program with that code, which may use all of bare_device."""
    if "CI" not in os.environ and not ctypes.util.find_library("vulkan"):
        pytest.skip("needs a Vulkan loader")

    def command(code, name="host.py"):
        head = f"import os, sys, time\nsys.path.append({str(ROOT / 'tests')!r})\nfrom bare_device import *\n"
        project.write({name: head + textwrap.dedent(code)})
        return [sys.executable, name]

    return command


@pytest.fixture
def run(project):
    """The result of `shadergen run`, with what the program printed as "output"."""

    def result(command, *flags, profile="amd-rdna", status=0, env=None):
        words = [*COMMAND, "run", "--as", profile, "--json", *flags, "--", *command]
        done = subprocess.run(words, capture_output=True, text=True, env=env, timeout=300)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout) | {"output": done.stderr}

    return result
