"""Times the emulator, with every check on, through `shadergen verify --emulate`.

It uses only the command line, so it can time another checkout too: put that one on PYTHONPATH.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

HEAD = """#version 450
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Size { uint n; };
"""
MATMUL = """layout(local_size_x = 16, local_size_y = 16) in;
shared float left[16][16], right[16][16];
void main() {
    uvec2 at = gl_GlobalInvocationID.xy, me = gl_LocalInvocationID.xy;
    float sum = 0.0;
    for (uint start = 0u; start < n; start += 16u) {
        left[me.y][me.x] = a[at.y * n + start + me.x];
        right[me.y][me.x] = b[(start + me.y) * n + at.x];
        barrier();
        for (uint k = 0u; k < 16u; ++k) sum += left[me.y][k] * right[k][me.x];
        barrier();
    }
    c[at.y * n + at.x] = sum;
}"""
ELEMENTWISE = """layout(local_size_x = 256) in;
void main() { uint i = gl_GlobalInvocationID.x; if (i < n) c[i] = 2.0 * a[i] + b[i]; }"""
CASES = """import numpy as np
from shadergen.verify import Case
def cases(variant, rng):
    a, b = rng.random((2, *{shape}), np.float32)
    yield Case("one", {shape}, {{"a": a, "b": b, "n": {shape}[0]}}, {{"c": {result}}}, rtol=1e-4)
"""
KERNELS = {
    "tiled matmul, 512^3": (MATMUL, (512, 512), "a @ b"),
    "tiled matmul, 1104^3": (MATMUL, (1104, 1104), "a @ b"),
    "elementwise, 2^20": (ELEMENTWISE, (2**20,), "2 * a + b"),
    "elementwise, 10 x 2^20": (ELEMENTWISE, (10 * 2**20,), "2 * a + b"),
}
# The worker reports its own peak, as it is the process that holds the case.
REPORT_MEMORY = "    import resource, sys; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=sys.stderr)\n"


def measure(folder: Path) -> tuple[float, int]:
    """The seconds that the emulated run takes, and the worker's peak memory in MB."""
    command = [sys.executable, "-m", "shadergen", "verify", "--emulate", "--no-cache", "--json", "--strict"]
    command += ["--max-steps", "30000000", "--timeout", "600"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return json.loads(done.stdout)["variants"][0]["runs"][0]["seconds"], int(done.stderr.split()[-1]) // 1000


if __name__ == "__main__":
    for name, (glsl, shape, result) in KERNELS.items():
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, "templates")
            source.mkdir()
            cases = CASES.format(shape=shape, result=result) + REPORT_MEMORY
            for suffix, text in {"toml": "", "comp": HEAD + glsl, "py": cases}.items():
                (source / f"k.{suffix}").write_text(text)
            seconds, megabytes = min(measure(Path(scratch)) for _ in range(1 if "1104" in name else 3))
        print(f"{name}: {seconds:.2f} s, {megabytes} MB", flush=True)
