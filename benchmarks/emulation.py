"""Times one dispatch on the emulated device, with every check on, beside lavapipe with none.

Both are in CPU time on one thread. The last column is the gain from a second core, by the clock.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shadergen import Project
from shadergen.runtime import load

HEAD = """#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer A { A_TYPE a[]; };
layout(binding = 1) buffer C { C_TYPE c[]; };
#define me gl_LocalInvocationIndex
#define group gl_WorkGroupID.x
#define i gl_GlobalInvocationID.x
"""


class Kernel(NamedTuple):
    groups: int
    glsl: str
    a_type: str = "float"
    c_type: str = "float"


KERNELS = {
    "elementwise": Kernel(16384, "void main() { c[i] = 2.0 * a[i] + 1.0; }"),
    "tiled_matmul": Kernel(
        1024,
        """shared float left[16][16], right[16][16];
        void main() {
            uint x = me % 16u, y = me / 16u, row = group / 32u * 16u + y, column = group % 32u * 16u + x;
            float sum = 0.0;
            for (uint start = 0u; start < 512u; start += 16u) {
                left[y][x] = a[row * 512u + start + x];
                right[y][x] = a[(start + y) * 512u + column];
                barrier();
                for (uint k = 0u; k < 16u; ++k) sum += left[y][k] * right[k][x];
                barrier();
            }
            c[row * 512u + column] = sum;
        }""",
    ),
    "register_tile": Kernel(
        64,
        """shared float left[8][64], right[8][64];
        void main() {
            float sums[4][4];
            [[unroll]] for (uint n = 0u; n < 16u; ++n) sums[n / 4u][n % 4u] = 0.0;
            for (uint start = 0u; start < 512u; start += 8u) {
                for (uint n = me; n < 512u; n += 256u) {
                    left[n / 64u][n % 64u] = a[(start + n / 64u) * 512u + group / 8u * 64u + n % 64u];
                    right[n / 64u][n % 64u] = a[(start + n / 64u) * 512u + group % 8u * 64u + n % 64u];
                }
                barrier();
                for (uint k = 0u; k < 8u; ++k)
                    [[unroll]] for (uint n = 0u; n < 16u; ++n)
                        sums[n / 4u][n % 4u] += left[k][me / 16u * 4u + n / 4u] * right[k][me % 16u * 4u + n % 4u];
                barrier();
            }
            [[unroll]] for (uint n = 0u; n < 16u; ++n) c[i * 16u + n] = sums[n / 4u][n % 4u];
        }""",
    ),
    "subgroup_softmax": Kernel(
        8192,
        """void main() {
            float e = exp(a[i] - subgroupMax(a[i]));
            c[i] = e / subgroupAdd(e) + subgroupShuffleXor(e, 1u) + subgroupInclusiveAdd(e);
        }""",
    ),
    "half_vectors": Kernel(
        4096,
        "void main() { f16vec4 x = a[i]; for (int n = 0; n < 8; ++n) x = x * x.yzwx + 0.25hf; c[i] = x; }",
        "f16vec4",
        "f16vec4",
    ),
    "quantized_dot": Kernel(
        512,
        """void main() {
            int sum = 0;
            for (uint k = 0u; k < 32u; ++k) sum += (int(a[i * 32u + k] & 15u) - 8) * int(int8_t(a[k]));
            c[i] = float(sum);
        }""",
        "uint8_t",
    ),
    "histogram": Kernel(
        4096,
        """shared uint bins[256];
        void main() {
            bins[me] = 0u;
            barrier();
            atomicAdd(bins[a[i] & 255u], 1u);
            barrier();
            c[i] = bins[me];
        }""",
        "uint",
        "uint",
    ),
}
DTYPES = {"float": "f4", "f16vec4": "f2", "uint8_t": "u1", "uint": "u4"}


def least(clock: Callable[[], float], run: Callable[[], None]) -> float:
    times = []
    for _ in range(5):
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def measure(build: Path, device: str, name: str) -> tuple[float, float]:
    """The CPU time on one core, and the gain from a second."""
    kernel, cores = KERNELS[name], sorted(os.sched_getaffinity(0))
    with load(build, device) as lib:
        a = lib.device.array((np.random.default_rng(0).random(1 << 22) * 255).astype(DTYPES[kernel.a_type]))
        c = lib.device.array(np.zeros(1 << 22, DTYPES[kernel.c_type]))
        with lib.device.record() as sequence:
            lib.kernel(name).dispatch((kernel.groups, 1, 1), a=a, c=c)
        os.sched_setaffinity(0, cores[:1])
        seconds, alone = least(time.process_time, sequence.run), least(time.perf_counter, sequence.run)
        os.sched_setaffinity(0, cores[:2])
        together = least(time.perf_counter, sequence.run)
    os.sched_setaffinity(0, cores)
    return seconds, alone / together


def main() -> None:
    os.environ["LP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        (source := Path(scratch, "templates")).mkdir()
        for name, kernel in KERNELS.items():
            head = HEAD.replace("A_TYPE", kernel.a_type).replace("C_TYPE", kernel.c_type)
            (source / f"{name}.comp").write_text(head + kernel.glsl)
            (source / f"{name}.toml").write_text('target = "vulkan1.3"')
        Project(scratch).build()
        ratios = []
        print(f"{'ms of CPU':18} {'lavapipe':>9} {'emulated':>9} {'ratio':>6} {'two cores':>10}")
        for name in KERNELS:
            (base, _), (ours, gain) = (measure(Path(scratch, "build"), d, name) for d in ("cpu", "emulated:nvidia"))
            ratios.append(ours / base)
            print(f"{name:18} {base * 1e3:9.1f} {ours * 1e3:9.1f} {ours / base:6.1f} {gain:10.2f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}, worst {max(ratios):.1f}")


if __name__ == "__main__":
    main()
