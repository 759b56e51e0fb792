"""Times a Vulkan command under `shadergen run`: python benchmarks/forwarding.py"""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

REPEATS = 20_000


def each(function: Callable[[], object], afterwards: Callable[[], object] = lambda: None) -> str:
    started = time.perf_counter()
    for _ in range(REPEATS):
        function()
    afterwards()
    return f"{(time.perf_counter() - started) / REPEATS * 1e6:.1f} µs"


def measure() -> None:
    """The times include this program's own call through cffi."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from bare_device import Bare  # type: ignore[import-not-found]

    host = Bare()
    lib, commands = host.vk.lib, host.c
    fence = host.vk.create("Fence", lib.vkCreateFence, host.device, host.new("FenceCreateInfo"))
    barrier = (commands, 0x800, 0x800, 0, 1, host.new("MemoryBarrier"), 0, host.NULL, 0, host.NULL)

    def ask() -> None:
        lib.vkGetFenceStatus(host.device, fence)

    print("a command that returns something:", each(ask))
    print("a recorded barrier, with the driver's work:", each(lambda: lib.vkCmdPipelineBarrier(*barrier), ask))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure()
    else:  # nothing is dispatched, so `run` itself fails
        command = [sys.executable, "-m", "shadergen", "run", "--as", "nvidia", "--", sys.executable, __file__, "inside"]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.split("\n")
        print("\n".join(line for line in lines if line.endswith("µs")))
