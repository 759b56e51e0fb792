"""The interpreter as a library: its builds, its hooks, its limits, and modules that are malformed."""

import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
from projects import ROOT
from single import Dispatch, checked, compiled
from test_samplers import SAMPLING

from shadergen import ShadergenError, emulator
from shadergen.base.native import FLAGS, INTERPRETER, NativeLibrary
from shadergen.emulator import EmulatorOptions, Resource, Storage, Unsupported, Watched, bytecode, emulate

HEAD = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 8) in;
layout(binding = 0) buffer Data { uint data[]; };
#define me gl_LocalInvocationIndex
"""
HALVING = HEAD + "void main() { if (me < 2u) data[me] = data[me] / 2u + 100u; }"
BUSY = [
    SAMPLING,
    HEAD
    + """shared uint tile[8]; layout(buffer_reference) buffer Far { uint far[]; }; layout(push_constant) uniform P { Far p; };
    uint mixed(inout uint own[3], uint n) { for (uint k = 0u; k < n; ++k) if (own[k % 3u]++ > 5u) return k; return 9u; }
    void main() { uint own[3] = {1, 2, me}; tile[me] = mixed(own, data[me] & 7u); barrier();
        switch (tile[me ^ 1u]) { case 1: atomicCompSwap(data[9], 0u, own[1]); case 2: own[2] = p.far[me]; }
        data[me] = subgroupAdd(own[me % 3u]) + subgroupShuffle(me, 3u) + uint(double(me) * 1.5); }""",
    HEAD
    + """#define MATRIX(use) coopmat<uint, gl_ScopeSubgroup, 4, 4, use>
    void main() { MATRIX(gl_MatrixUseA) a; MATRIX(gl_MatrixUseB) b; coopMatLoad(a, data, 0, 4, 0); coopMatLoad(b, data, 16, 4, 1);
        coopMatStore(coopMatMulAdd(a, b, MATRIX(gl_MatrixUseAccumulator)(1u)), data, 32, 4, 0); }""",
]


def dispatch_of(spirv, data):
    bindings = {(0, n): [Resource("data", Storage(data.view(np.uint8)), output=True)] for n in range(3)}
    return emulator.Dispatch(spirv, (2, 1, 1), bindings, bytes(8))


def test_the_bytecode_can_be_printed():
    lines = bytecode(dispatch_of(compiled(HALVING).spirv, np.zeros(8, np.uint32)), EmulatorOptions(8)).split("\n")
    names = [line.split(" = ")[-1].split()[0] for line in lines if not line.startswith("block")]
    assert names == ["lane_table", "ult", "end", "if", "block", "load", "shr", "add", "store", "block", "end"]


def test_it_counts_the_invocations_that_go_each_way():
    dispatch = dispatch_of(compiled(HALVING).spirv, np.arange(8, 16, dtype=np.uint32) * 2)
    dispatch.groups = 1, 1, 1
    counts = emulate(dispatch, EmulatorOptions(8)).visits.counts()
    assert [count for (_, label), count in counts.items() if not label] == [8, 2, 8]
    assert [count for (_, label), count in counts.items() if label] == [2, 6]


def test_constants_of_zero_and_minus_zero_get_a_translation_each():
    built = compiled(
        HEAD + "layout(constant_id = 0) const float Z = 1.0; void main() { data[me] = floatBitsToUint(Z); }"
    )
    for value, bits in (0.0, 0), (-0.0, 1 << 31):
        (data,), _ = checked(Dispatch(built, [np.ones(8, np.uint32)], constants={0: value}))
        assert data[0] == bits


def test_a_narrow_integer_is_printed_with_its_own_sign():
    text = """#extension GL_EXT_debug_printf : require
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    void main() { if (me == 0u) debugPrintfEXT("%d %d %d %d", uint8_t(200), uint16_t(60000), int8_t(-3), ~0u); }"""
    (line,) = checked(Dispatch(compiled(HEAD + text, optimize=False), []))[1].printed
    assert line.endswith(": 200 60000 -3 -1")


def test_a_byte_can_be_watched_under_any_budget():
    dispatch = dispatch_of(compiled(HALVING).spirv, np.zeros(8, np.uint32))
    assert Watched(dispatch, EmulatorOptions(8, steps=10**20), 0, 4).writer.startswith("invocation (1, 0, 0)")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("shared uint all[500000000]; void main() { all[me] = 1u; barrier(); data[me] = all[7]; }", "4 MiB"),
        ("void main() { uint all[100000000]; all[me] = 1u; data[me] = all[data[0]]; }", "1 MiB"),
        (
            "uint f0() { return me; }"
            + "".join(f"uint f{n + 1}() {{ return f{n}() + 1u; }}" for n in range(150))
            + "void main() { data[me] = f150(); }",
            "100 deep",
        ),
    ],
)
def test_a_shader_past_a_limit_is_refused(text, limit):
    with pytest.raises(Unsupported, match=limit):
        checked(Dispatch(compiled(HEAD + text, optimize=False), [np.zeros(8, np.uint32)]))


def test_a_dispatch_leaves_the_pages_that_it_does_not_touch_alone():
    import resource

    data = np.zeros(1 << 28, np.uint32)
    dispatch = dispatch_of(compiled(HALVING).spirv, data)
    emulate(dispatch, EmulatorOptions(8))
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    emulate(dispatch, EmulatorOptions(8))
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before < 400


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("text", BUSY, ids=["sampling", "control", "matrices"])
def test_a_malformed_module_is_refused_or_runs(text, optimize):
    """SHADERGEN_MUTANTS=100000 tries more."""
    original, rng, ran = np.frombuffer(compiled(text, optimize).spirv, np.uint32), random.Random(0), 0
    for _ in range(count := int(os.environ.get("SHADERGEN_MUTANTS", "200"))):
        words = original.copy()
        for at in rng.choices(range(5, words.size), k=rng.choice([1, 1, 2, 3])):
            near = [rng.choice(original), rng.randrange(original[3]), words[at] ^ 1 << rng.randrange(32)]
            words[at] = rng.choice([*near, *near, 0, 2**31 - 1, 2**32 - 1])
        try:
            emulate(dispatch_of(words.tobytes(), np.arange(64, dtype=np.uint32)), EmulatorOptions(8, steps=3000))
            ran += 1
        except ShadergenError:
            pass
    assert count // 10 < ran < count


def rerun(names, **env):
    files = [ROOT / "tests/emulator" / f"test_{name}.py" for name in names.split()]
    command = [sys.executable, "-m", "pytest", "-qxs", "-m", "not slow", "-k", "not width4 and not width16", *files]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[:5000]


@pytest.mark.slow
def test_the_tests_pass_under_the_sanitizers(tmp_path):
    """The library is also the one for any CPU, which a modern one would not otherwise run."""
    library, sanitizers = tmp_path / "checked.so", ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    sources = sorted(INTERPRETER.folder.glob("*.c"))
    subprocess.run(["gcc", "-O1", "-g1", *FLAGS, *sanitizers, "-o", library, *sources, "-lm"], check=True)
    runtimes = [subprocess.getoutput(f"gcc -print-file-name=lib{name}.so") for name in ("asan", "stdc++")]
    rerun(
        "faults instructions interpreter race_oracle samplers scheduling extensions",
        SHADERGEN_INTERPRETER=str(library),
        SHADERGEN_RACE_BATCHES="1",
        LD_PRELOAD=" ".join(runtimes),
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "magic"),
    [("aarch64-linux-gnu", b"\x7fELF"), ("aarch64-macos", b"\xcf\xfa\xed\xfe"), ("x86_64-windows-gnu", b"MZ")],
)
def test_it_compiles_for_other_systems(tmp_path, target, magic):
    INTERPRETER.compile(tmp_path / "library", "baseline", target)
    assert (tmp_path / "library").read_bytes().startswith(magic)


def test_an_edit_to_the_c_calls_for_another_library(tmp_path):
    library = NativeLibrary(tmp_path / "native").paths
    shutil.copytree(INTERPRETER.folder, tmp_path / "native")
    before = library()
    assert library() == before
    with (tmp_path / "native/machine.h").open("a") as header:
        header.write("// edited\n")
    assert library() != before
