"""Times builds of generated projects, beside one glslc process a variant with as many workers.

python benchmarks/build_speed.py [small] [large] [unrolled] [imported] [linear] [watch] [slang]
python benchmarks/build_speed.py PROJECT_FOLDER

The second form takes a project of your own. It gives the share of a cold build's CPU time that is spent outside the
compiler's libraries, the gain from more workers, and the time of a build with nothing to do.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import unittest.mock
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shadergen import manifest, toolchain
from shadergen.base.workers import cpu_count

SHADERGEN = [sys.executable, "-m", "shadergen"]
BARE = "import argparse, json, pathlib"
SMALL = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { float data[]; };
layout(push_constant) uniform Parameters { uint n; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) data[i] = data[i] * float(A) + float(B);
}
"""
PRODUCT = """#version 450
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) readonly buffer Left { float a[]; };
layout(binding = 1) readonly buffer Right { float b[]; };
layout(binding = 2) writeonly buffer Product { float c[]; };
layout(push_constant) uniform Parameters { uint m, n, k; };
shared float left[24][64 + A], right[24][64 + B];
void main() {
    uvec2 me = gl_LocalInvocationID.xy, corner = gl_WorkGroupID.xy * 64 + me;
    mat4 sums = mat4(0);
    for (uint start = 0; start < k; start += 24) {
        LOADS
        barrier();
        STEPS
        barrier();
    }
    STORES
}
"""
LOAD = """
        if (start + me.y < k) left[me.y][me.x + {0}] = a[(corner.x + {0}) * k + start + me.y];
        if (start + me.x < k) right[me.x][me.y + {0}] = b[(corner.y + {0}) * k + start + me.x];"""
STEP = """{{
            vec4 l = vec4(left[{0}][me.x], left[{0}][me.x + 16], left[{0}][me.x + 32], left[{0}][me.x + 48]);
            sums[0] += l * right[{0}][me.y];
            sums[1] += l * right[{0}][me.y + 16];
            sums[2] += l * right[{0}][me.y + 32];
            sums[3] += l * right[{0}][me.y + 48];
        }}"""
STORE = """
    if (corner.x + 16 * {0} < m && corner.y + 16 * {1} < n)
        c[(corner.x + 16 * {0}) * n + corner.y + 16 * {1}] = sums[{1}][{0}];"""


def product(steps: str) -> str:
    """A matrix product with a 4 by 4 register tile."""
    loads = "".join(LOAD.format(16 * i) for i in range(4))
    stores = "".join(STORE.format(i, j) for i in range(4) for j in range(4))
    return PRODUCT.replace("LOADS", loads).replace("STEPS", steps).replace("STORES", stores)


# The same work, written out as a template would, or left for the optimiser to unroll.
LARGE = product("".join(STEP.format(depth) for depth in range(24)))
UNROLLED = product("[[unroll]] for (uint d = 0; d < 24; ++d) " + STEP.format("d"))


def write_project(text: str, rows: int, columns: int) -> None:
    Path("templates").mkdir(exist_ok=True)
    Path("templates/k.comp").write_text(text)
    axes = f"[axes]\nA = {list(range(2, rows + 2))}\nB = {list(range(100, columns + 100))}\n"
    Path("templates/k.toml").write_text('template = "k.comp.j2"\n' + axes)
    Path("templates/k.comp.j2").write_text(text.replace("\n", "\n#define A {{ A }}\n#define B {{ B }}\n", 1))


def seconds(*arguments: str) -> float:
    return elapsed([*SHADERGEN, *arguments])


def elapsed(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def cold_build() -> str:
    """Memory is the highest sum of the build's and its workers' resident sizes, sampled from /proc."""
    peak, started = 0, time.perf_counter()
    process = subprocess.Popen([*SHADERGEN, "build"], stdout=subprocess.DEVNULL)

    def sample() -> None:
        nonlocal peak
        while process.returncode is None:
            try:
                tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
                pids = [str(process.pid), *(pid for path in tasks for pid in path.read_text().split())]
                peak = max(peak, sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids))
            except OSError:
                pass
            time.sleep(0.25)

    threading.Thread(target=sample, daemon=True).start()
    assert process.wait() == 0
    return f"{time.perf_counter() - started:.2f} s, {peak * resource.getpagesize() / 1e6:.0f} MB"


def idle() -> str:
    commands = ("build", "list-variants")
    return ", ".join(f"{name} {statistics.median(seconds(name) for _ in range(5)):.2f} s" for name in commands)


def against_glslc(text: str, rows: int, columns: int) -> None:
    write_project(text, rows, columns)
    ours = cold_build()
    variants = manifest.read("build/manifest.json").variants
    glslc = [str(toolchain.COMPILER.install() / "bin/glslc"), "-O", "--target-env=vulkan1.1", "templates/k.comp"]

    def compile_one(variant: manifest.Variant) -> bytes:
        defines = [f"-D{name}={value}" for name, value in variant.axes.items()]
        return subprocess.run([*glslc, *defines, "-o", "-"], check=True, capture_output=True).stdout

    started = time.perf_counter()
    with ThreadPoolExecutor(cpu_count()) as threads:
        modules = list(threads.map(compile_one, variants))
    theirs = time.perf_counter() - started
    assert modules == [Path("build", variant.spirv).read_bytes() for variant in variants]
    print(f"{len(variants)} variants of {statistics.mean(map(len, modules)) / 1000:.1f} KB, byte-identical")
    print(f"  cold: {ours}; glslc: {theirs:.1f} s, {theirs / float(ours.split()[0]):.1f} times as long")
    print(f"  with nothing to do: {idle()}")


SLANG = """RWStructuredBuffer<float> data;
groupshared float tile[64];
[shader("compute")] [numthreads(64, 1, 1)]
void main(uint3 id: SV_DispatchThreadID, uint i: SV_GroupIndex, uniform uint n) {
    tile[i] = id.x < n ? data[id.x] * A + B : 0;
    GroupMemoryBarrierWithGroupSync();
    if (id.x < n) data[id.x] = WaveActiveSum(tile[63 - i]);
}
"""
# slangpy has no slangc. This stands in for it: it starts a session and compiles once, at the default -O1.
SLANGC = """import ctypes as c, sys
slang = c.CDLL(sys.argv[1])
slang.spCreateSession.restype = slang.spCreateCompileRequest.restype = c.c_void_p
request = c.c_void_p(slang.spCreateCompileRequest(c.c_void_p(slang.spCreateSession(None))))
words = (c.c_char_p * len(sys.argv[2:]))(*map(str.encode, sys.argv[2:]))
failed = slang.spProcessCommandLineArguments(request, words, len(words)) or slang.spCompile(request)
sys.exit(failed or slang.spGetTargetCodeBlob(request, 0, c.byref(c.c_void_p())))
"""


def slang() -> None:
    """It gives CPU time too, which other work on the machine disturbs less."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    Path("templates").mkdir()
    Path("templates/k.slang").write_text(SLANG)
    Path("templates/k.toml").write_text(f"[axes]\nA = {list(range(2, 22))}\nB = {list(range(10))}\n")
    before, ours = cpu(), cold_build()
    print(f"200 Slang variants, cold: {ours}, {cpu() - before:.1f} s of CPU")
    python = [sys.executable, "-S", "-c"]
    slangc = [*python, SLANGC, str(toolchain.slang().library), "templates/k.slang", "-target", "spirv"]
    commands = [
        [*slangc, f"-DA={v.axes['A']}", f"-DB={v.axes['B']}"] for v in manifest.read("build/manifest.json").variants
    ]
    for name, each in {
        "a process a variant": commands,
        "of which Python's start": [[*python, "import ctypes"]] * 200,
    }.items():
        before, started = cpu(), time.perf_counter()
        with ThreadPoolExecutor(cpu_count()) as threads:
            list(threads.map(elapsed, each))
        print(f"  {name}: {time.perf_counter() - started:.1f} s, {cpu() - before:.1f} s of CPU")
    print(f"  with nothing to do: {idle()}")


def imported() -> None:
    """2,000 commands over 150 files, half of them for one file, with 15 defines each."""
    lines = []
    for n in range(2000):
        source = f"s{0 if n < 1000 else 1 + n % 149}.comp"
        Path(source).write_text(SMALL)
        defines = " ".join(f"-DOPTION_{d}={n * 7 >> d & 3}" for d in range(13))
        lines.append(f"glslc -O -DA={n} -DB=3 {defines} {source} -o out/v{n}.spv")
    Path("log").write_text("\n".join(lines))
    print(f"import of 2000 commands: {seconds('import', 'log'):.2f} s; cold: {cold_build()}")
    print(f"  with nothing to do: {idle()}")


def linear() -> None:
    for rows in (20, 200):
        write_project(SMALL, rows, 100)
        os.environ["SHADERGEN_CACHE"] = f"cache{rows}"
        print(f"{rows * 100} small variants, cold: {cold_build()}; with nothing to do: {idle()}")


# Every process of the build loads this. It logs the CPU time inside the libraries, less that of their calls back to us.
TIMER = """
import os, sys, time
from shadergen.generate import _includes, _native

def logged(function, sign):
    def call(*arguments):
        started = time.thread_time()
        result = function(*arguments)
        os.write(log, b"%f\\n" % (sign * (time.thread_time() - started)))
        return result
    return call

def load(libraries, load=_native.load):
    shaderc, tools, optimizer = load(libraries)
    shaderc.compile_into_spv, optimizer.Run = logged(shaderc.compile_into_spv, 1), logged(optimizer.Run, 1)
    tools.ValidateWithOptions = logged(tools.ValidateWithOptions, 1)
    _includes.Includes.resolve = logged(_includes.Includes.resolve, -1)
    return shaderc, tools, optimizer

log = os.open(os.path.join(os.path.dirname(__file__), "log"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
_native.load = load
"""


def own_project(scratch: Path) -> None:
    def cold(workers: int, name: str) -> float:
        os.environ["SHADERGEN_CACHE"] = str(scratch / name / "cache")
        return seconds("build", "--out", str(scratch / name / "out"), "-j", str(workers))

    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    few, many = min(4, cpu_count()), cpu_count()
    (scratch / "sitecustomize.py").write_text(TIMER)
    with unittest.mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join([str(scratch), *sys.path[1:]])):
        before, wall, after = cpu_seconds(), cold(few, "few"), cpu_seconds()
    native = sum(map(float, (scratch / "log").read_text().split()))
    print(f"{few} workers: {wall:.2f} s; of {after - before:.1f} s of CPU, {1 - native / (after - before):.1%} is ours")
    if many > few:
        before, quicker, after = cpu_seconds(), cold(many, "many"), cpu_seconds()
        print(
            f"{many} workers: {quicker:.2f} s, {wall / quicker:.2f} times as fast, with {after - before:.1f} s of CPU"
        )
    os.environ["SHADERGEN_CACHE"] = str(scratch / "few" / "cache")
    commands = [*SHADERGEN, "build", "--out", str(scratch / "few" / "out")], [sys.executable, "-c", BARE]
    rounds = [[elapsed(command) for command in commands] for _ in range(15)]
    ours, bare = map(statistics.median, zip(*rounds, strict=True))
    print(f"with nothing to do: {ours * 1000:.0f} ms, {ours / bare:.1f} times python -c {BARE!r}")


def watch() -> None:
    write_project(SMALL, 10, 1)
    template, delays = Path("templates/k.comp.j2"), []
    with subprocess.Popen(
        [*SHADERGEN, "build", "--watch"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        process.stdout.readline(), process.stdout.readline()
        for _ in range(9):
            time.sleep(0.5)
            started = time.perf_counter()
            template.write_text(template.read_text().replace("float(B)", "float(B) + data[i + 1u]"))
            assert b"10 compiled" in process.stdout.readline()
            delays.append(time.perf_counter() - started)
        process.kill()
    print(f"from a save to ten rebuilt variants: median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s")


BENCHMARKS: dict[str, Callable[[], None]] = {
    "small": lambda: against_glslc(SMALL, 20, 10),
    "large": lambda: against_glslc(LARGE, 50, 40),
    "unrolled": lambda: against_glslc(UNROLLED, 20, 10),
    "imported": imported,
    "linear": linear,
    "watch": watch,
    "slang": slang,
}

if __name__ == "__main__":
    toolchain.COMPILER.install()
    print(f"{cpu_count()} workers")
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder if name in BENCHMARKS else name)
            os.environ["SHADERGEN_CACHE"] = "cache"
            BENCHMARKS.get(name, lambda: own_project(Path(folder)))()
