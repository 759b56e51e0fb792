"""Times what the runtime adds, on the kernel that `shadergen init` writes."""

import resource
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import shadergen
from shadergen.runtime import Device, load


def median(function: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def build_3000_variants(folder: Path) -> Path:
    shutil.copytree(Path(shadergen.__file__).parent / "cli/starter", folder / "templates")
    with (folder / "templates/scale.toml").open("a") as file:
        file.write(f"[constants.COPY]\nid = 0\nvalues = {list(range(750))}\n")
    with (folder / "templates/scale.comp.j2").open("a") as file:
        file.write("layout(constant_id = 0) const int COPY = 0;\n")
    shadergen.Project(folder).build()
    return folder / "build"


def runtime(out: Path) -> None:
    with Device() as device:
        x, y = device.array(np.ones(128, np.float32)), device.empty(128)
        started = time.perf_counter()
        scale = load(out, device).kernel("scale", dtype="f32", COPY=7)
        scale(128, src=x, dst=y, n=128, factor=2.0)
        print(f"{device.name}\nloading 3,000 variants and running one: {time.perf_counter() - started:.3f} s")

        same = median(lambda: scale(128, src=x, dst=y, n=128, factor=2.0), 2000)

        def alternate() -> None:
            scale(128, src=x, dst=y, n=128, factor=2.0)
            scale(128, src=y, dst=x, n=128, factor=0.5)

        print(f"a call, the same as the last: {same * 1e6:.1f} µs")
        print(f"a call with other buffers and constants: {median(alternate, 1000) / 2 * 1e6:.1f} µs")
        with device.record() as sequence:
            for _ in range(500):
                alternate()
        print(f"each of 1,000 replayed dispatches, with its barrier: {median(sequence.run, 50) * 1e3:.2f} µs")
        before = resident_mb()
        for _ in range(50_000):
            alternate()
        print(f"100,000 calls added {resident_mb() - before:.1f} MB")
        data = np.ones(100 << 20, np.uint8)
        buffer = device.array(data)
        rates = (data.nbytes / median(copy, 5) / 1e9 for copy in (lambda: buffer.write(data), buffer.numpy))
        print("100 MiB up: {:.1f} GB/s; down: {:.1f} GB/s".format(*rates))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        built_folder = build_3000_variants(Path(scratch))
        runtime(built_folder)
