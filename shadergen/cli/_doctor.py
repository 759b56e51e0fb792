"""shadergen doctor"""

import argparse
import ctypes.util
import sys
import textwrap
from pathlib import Path
from typing import Any

from shadergen import toolchain
from shadergen.base.errors import ShadergenError
from shadergen.base.files import shared_folder
from shadergen.base.workers import Pool, WorkerLost
from shadergen.cli._common import add_toolchain, print_json
from shadergen.generate import check_compiler
from shadergen.runtime import DeviceChoice, inspect_device, system_devices
from shadergen.tuning import radv_driver

_SECONDS = 60
_FETCH = "not installed; it is fetched on first use, or now with: shadergen toolchain install"


def configure(parser: argparse.ArgumentParser) -> None:
    add_toolchain(parser)


def run(args: argparse.Namespace) -> int:
    """Fetches nothing. What is only not fetched yet is no fault."""
    compiler, healthy = _compiler(args.toolchain)
    cpu, radv = toolchain.cpu_driver(args.toolchain, fetch=False), radv_driver()
    with Pool(1) as pool:
        try:
            count, system = pool.call(system_devices, args.toolchain, _SECONDS), None
        except ShadergenError as error:
            count, system = 0, f"the driver {error}" if isinstance(error, WorkerLost) else str(error)
        devices = [
            _device(pool, DeviceChoice(selector, args.toolchain))
            for selector in [*map(str, range(count)), *["cpu"] * bool(cpu)]
        ]
    report = {
        "compiler": compiler,
        "slang": _slang(),
        "cpu_driver": str(cpu.icd) if cpu else _FETCH,
        "system_drivers": system or f"{count} found",
        "radv": str(radv) if radv else "not found; `analyze --gpu` needs Debian 12's mesa-vulkan-drivers",
        "run": _run(),
        "cache": str(shared_folder()),
    }
    if args.json:
        print_json({**report, "devices": devices})
    else:
        for name, text in report.items():
            print(f"{name.replace('_', ' '):16}{textwrap.indent(text, ' ' * 14).lstrip()}")
        for device in devices:
            print(f"\n--device {device['selector']}: {_described(device)}")
    return int(not healthy or any("problem" in device for device in devices))


def _compiler(prefix: Path | None) -> tuple[str, bool]:
    if not (toolchain.own_prefix(prefix) or toolchain.COMPILER.installed):
        return _FETCH, True
    try:
        return check_compiler(prefix), True
    except ShadergenError as error:
        return str(error), False


def _run() -> str:
    if sys.platform != "linux":
        return "works only on Linux"
    return (
        "ready"
        if ctypes.util.find_library("vulkan")
        else "needs Vulkan's loader (libvulkan1), unless the program has its own"
    )


def _slang() -> str:
    try:
        return toolchain.slang().name
    except ShadergenError:
        return f"not installed; for Slang and HLSL, {toolchain.SLANG_HINT}"


def _device(pool: Pool, choice: DeviceChoice) -> dict[str, Any]:
    try:
        return pool.call(inspect_device, choice, _SECONDS)
    except WorkerLost as lost:
        return {"selector": choice.selector, "problem": f"the driver {lost}"}


def _described(device: dict[str, Any]) -> str:
    if "problem" in device:
        return str(device["problem"])
    lines = [
        "{name} ({kind})".format(**device),
        "Vulkan {vulkan}, {driver}".format(**device),
        f"subgroup sizes: {', '.join(map(str, device['subgroup_sizes'])) or 'none'}; "
        f"fp64: {'yes' if device['fp64'] else 'no'}; matrices: {', '.join(device['matrices']) or 'none'}",
        *(f"reports subgroups of {size} but runs {n}" for size, n in device["misreported_subgroup_sizes"].items()),
    ]
    return "\n  ".join(lines)
