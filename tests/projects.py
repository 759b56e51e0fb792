"""Writes small projects and runs the command line on them."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

from shadergen import manifest, toolchain
from shadergen.cli._main import main
from shadergen.manifest import read_module

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "shadergen"]


def shader(body="dst[0] = 1u;", declarations="", local_size="1"):
    """The body is line 5 if the declarations take one line."""
    return (
        f"#version 450\n{declarations}\nlayout(local_size_x = {local_size}) in;\n"
        f"layout(binding = 0) buffer Out {{ uint dst[]; }};\nvoid main() {{ {body} }}\n"
    )


def tool(name):
    return toolchain.COMPILER.install() / "bin" / name


def glslc(*arguments, cwd=None):
    return subprocess.run([tool("glslc"), *arguments, "-o", "-"], capture_output=True, check=True, cwd=cwd).stdout


def python(code, **options):
    return subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, **options)


def validation_layer():
    """The environment in which Khronos's layer checks every Vulkan call."""
    layer = toolchain.Packages("validation", ("vulkan-validation-layers==1.4.341.0",)).install()
    return os.environ | {
        "LD_PRELOAD": str(layer / "lib/libstdc++.so.6"),  # NumPy would load the system's, which is too old for it
        "LD_LIBRARY_PATH": str(layer / "lib"),
        "VK_LAYER_PATH": str(layer / "share/vulkan/explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
        "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
    }


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return found


class Ran(NamedTuple):
    out: str
    err: str


class Folder:
    def __init__(self, path, capture):
        self.path, self._capture = path, capture

    def __truediv__(self, name):
        return self.path / name

    def write(self, files):
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())

    def kernel(self, toml="", glsl=None, cases=None, name="k", suffix="comp.j2"):
        self.write({f"templates/{name}.toml": toml, f"templates/{name}.{suffix}": glsl or shader()})
        if cases:
            header = "import numpy as np\nfrom shadergen.verify import Case, Expect\ndef cases(variant, rng):\n"
            self.write({f"templates/{name}.py": header + textwrap.indent(textwrap.dedent(cases), "    ")})

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    def run(self, *arguments, status=0):
        self._capture.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        ran = Ran(*self._capture.readouterr())
        assert code == status, ran.out + ran.err
        assert "Traceback" not in ran.err
        return ran

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).out)

    def spawn(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.Popen([*COMMAND, *map(str, arguments)], **options)

    def manifest(self, out="build"):
        return manifest.read(self.path / out / "manifest.json")

    def modules(self, out="build"):
        """Each variant's bytes, checked against its hash."""
        return {v.name: read_module(self.path / out, v) for v in self.manifest(out).variants}

    def tree(self, out="build"):
        files = (path for path in (self.path / out).rglob("*") if path.is_file() and path.name != "lock")
        return {path.relative_to(self.path / out).as_posix(): path.read_bytes() for path in files}
