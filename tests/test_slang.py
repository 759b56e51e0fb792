"""Slang and HLSL are sources like GLSL."""

import shutil
import sys

import numpy as np
import pytest
from projects import glslc

from shadergen import toolchain
from shadergen.runtime import load

REVERSE = """
    {% set last = block - 1 %}
    {# A comment and a loop, so that rendered lines differ from the template's. #}
    {% for n in range(3) %}
    static const uint unused{{ n }} = {{ n }};
    {% endfor %}
    RWStructuredBuffer<float> data;
    groupshared float tile[{{ block }}];
    [shader("compute")] [numthreads({{ block }}, 1, 1)]
    void reverse(uint i: SV_GroupIndex) {
        tile[i] = data[i];
        // no barrier
        data[i] = tile[{{ last }} - i];
    }
"""
CASES = """
    x = rng.random(variant.axes["block"], np.float32)
    yield Case("reverse", x.size, {"data": x}, {"data": x[::-1]})
"""


def compute(body, declarations="", attribute='[shader("compute")] '):
    """The body is line 3 if the declarations take one line."""
    return f"{declarations or '// nothing'}\nRWStructuredBuffer<uint> dst;\n{attribute}[numthreads(1, 1, 1)] void main() {{ {body} }}\n"


def result(project, device, **choice):
    dst = np.zeros(1, np.uint32)
    with load(project / "build", device) as lib:
        lib.kernel("k", **choice)(1, dst=dst)
    return int(dst[0])


@pytest.mark.parametrize(("suffix", "keys"), [("slang.j2", ""), ("hlsl.j2", 'slang_flags = ["-g2"]\n')])
@pytest.mark.slow
def test_a_templates_race_is_reported_at_its_line(project, suffix, keys):
    project.kernel(keys + "axes.block = [64]", REVERSE, CASES, suffix=suffix)
    out = project.run("verify", "--emulate", "-j1", status=1).out
    assert f"templates/k.{suffix}:12: error: race on tile[" in out and f"templates/k.{suffix}:10: note" in out
    project.edit(f"templates/k.{suffix}", "// no barrier", "GroupMemoryBarrierWithGroupSync();")
    assert "1 passed" in project.run("verify", "-j1").out


def test_the_interface_has_the_sources_names(project, device):
    text = """
        StructuredBuffer<float> src;
        RWStructuredBuffer<float> dst;
        RWStructuredBuffer<uint> spare;
        struct Offsets { float first; float steps[2]; }
        ConstantBuffer<Offsets> offsets;
        [vk::constant_id(3)] const uint TIMES = 1;
        [shader("compute")] [numthreads(block, 1, 1)]
        void scale(uint3 id: SV_DispatchThreadID, uniform uint n, uniform float factors[2]) {
            if (id.x < n) dst[id.x] = src[id.x] * factors[1] * TIMES + offsets.first + offsets.steps[1];
        }
    """
    project.kernel("axes.block = [8]\nconstants.TIMES = 2", text, suffix="slang")
    project.run("build")
    (interface,) = project.manifest().interfaces.values()
    assert [(b.name, b.aliases, b.access, b.used) for b in interface.bindings] == [
        ("src", (), "read", True), ("dst", (), "read_write", True), ("spare", (), "read_write", False), ("offsets", (), "read", True),
    ]  # fmt: skip
    assert [(m.name, m.type, m.shape) for m in interface.push_constants] == [("n", "u32", ()), ("factors", "f32", (2,))]
    assert "Slang 20" in project.manifest().toolchain.name
    x, y = np.arange(20, dtype=np.float32), np.empty(20, np.float32)
    with load("build", device) as lib:
        lib.kernel("k", block=8)(20, src=x, dst=y, n=20, factors=[0, 3], offsets={"first": 1, "steps": [0, 10]})
    np.testing.assert_array_equal(y, x * 6 + 11)


def test_modules_and_includes_rebuild_exactly(project, device, monkeypatch):
    project.kernel('include_dirs = ["../lib"]', compute("dst[0] = value();", "import maths.base;"), suffix="slang")
    project.kernel(glsl=compute("dst[0] = 1;"), name="other", suffix="slang")
    module = '#include "../number.h"\n#include "empty.h"\npublic uint value() { return NUMBER; }'
    project.write({"lib/maths/base.slang": module, "lib/number.h": "#define NUMBER 1", "lib/maths/empty.h": ""})

    def built():
        return list(project.json("build", "-j1")["reasons"].values()), result(project, device)

    assert built()[1] == 1 and built() == ([], 1)
    project.write({"lib/number.h": "#define NUMBER 2".encode("utf-16")})
    assert built() == (["lib/number.h changed"], 2)
    project.write({"templates/maths/base.slang": "public uint value() { return 3; }"})
    assert built() == (["templates/maths/base.slang is new"], 3)
    (project / "templates/maths/base.slang").unlink()
    assert built() == ([], 2)  # from the cache
    shutil.copytree(project.path, project / "../copy", ignore=shutil.ignore_patterns("build"))
    monkeypatch.chdir(project / "../copy")
    assert project.json("build")["compiled"] == 0


def test_a_finding_in_a_module_is_at_its_line(project):
    cases = 'yield Case("a", 1, outputs={"dst": (1, "u4")})'
    project.kernel('include_dirs = ["../lib"]', compute("put(dst);", "import store;"), cases, suffix="slang")
    module = '#include "../at.h"\nvoid put(RWStructuredBuffer<uint> to) {\n    to[AT] = 1;\n}'
    project.write({"lib/store.slang": module, "at.h": "#define AT 1"})
    assert "lib/store.slang:3: error: out of bounds" in project.run("verify", "--emulate", "-j1", status=1).out


def test_matrices_are_column_major_as_in_slangc_and_the_target_holds(project, device):
    text = compute("dst[0] = uint(m[0][0][1]);", "StructuredBuffer<float4x4> m;")
    entries = '{ name = "usual" }, { name = "rows", slang_flags = ["-matrix-layout-row-major"] }'
    project.kernel(f"variants = [{entries}]", text, suffix="hlsl")
    project.run("build", "-j1")
    assert {needs.vulkan for needs in project.manifest().needs.values()} == {(1, 1)}
    dst = np.zeros(1, np.uint32)
    with load("build", device) as lib:
        for name, element in (("usual", 4), ("rows", 1)):
            lib.kernel(name)(1, m=np.arange(16, dtype=np.float32), dst=dst)
            assert dst[0] == element


def test_another_slang_rebuilds_only_its_own_kernels(project, monkeypatch):
    project.kernel(glsl=compute("dst[0] = 1;"), suffix="slang"), project.kernel(name="glsl")
    project.run("build", "-j1")
    found = toolchain.slang()
    project.write({"plugin": "another"})
    monkeypatch.setattr(toolchain, "slang", lambda: type(found)(found.name, found.library, (project / "plugin",)))
    assert project.json("build")["reasons"] == {"k": "the Slang compiler changed"}


def test_errors_are_at_the_line_of_the_template_or_module(project):
    body = "dst[0] = {{ 'missing' if n == 2 else n }};"
    project.kernel("axes.n = [1, 2]", "{# one #}\n{# two #}\n" + compute(body), suffix="slang.j2")
    project.kernel(glsl=compute("dst[0] = value();", "import broken;"), name="m", suffix="slang")
    project.kernel(glsl=compute("", "import absent;"), name="n", suffix="slang")
    project.write({"templates/broken.slang": "// a module\nuint value() { return unknown; }"})
    err = project.run("build", "-j1", status=1).err
    assert "templates/k.slang.j2:5: error: undefined identifier 'missing'" in err
    assert "in 1 of 2 variants, all with n=2" in err
    assert "templates/broken.slang:2: error: undefined identifier 'unknown'" in err
    assert "templates/n.slang:1: error: cannot open file 'absent.slang'" in err
    assert "dst[0] = missing" in project.run("show", "k_n2", "--rendered").out


def test_entry_points_stages_and_targets(project, device):
    two = compute("dst[0] = 1;") + "[numthreads(1, 1, 1)] void plain() { dst[0] = 2; }\n"
    two += '[shader("compute")] [numthreads(1, 1, 1)] void third() { dst[0] = 3; }'
    project.write({"shadergen.toml": 'preamble = "#version 450"'})
    project.kernel(glsl=two, suffix="hlsl")
    assert "several entry points: main, plain, third" in project.run("build", status=1).err
    project.kernel('entry_point = "plain"\ntarget = "vulkan1.3"\ndebug = true', two, suffix="hlsl")
    project.write({"templates/draw.toml": 'template = "draw.frag.hlsl"\nslang_flags = ["-profile ps_6_0"]'})
    project.write({"templates/draw.frag.hlsl": "float4 main() : SV_Target { return 1; }"})
    project.run("build", "-j1")
    built, modules = project.manifest(), project.modules()
    assert [(built.interfaces[v.interface].stage, built.needs[v.needs].vulkan) for v in built.variants] == [
        ("frag", (1, 1)),
        ("comp", (1, 3)),
    ]
    assert result(project, device) == 2
    assert b"templates/k.hlsl" in modules["k"] and bytes(project.path) not in modules["k"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ('"-o", "x.spv"', "slang_flags cannot hold -o"),
        ('"-profile"', "lacks a value"),
        ('"-profile nonsense"', "nonsense"),
    ],
)
def test_wrong_flags_are_refused(project, flags, message):
    project.kernel(f"slang_flags = [{flags}]", compute(""), suffix="slang")
    assert message in project.run("build", status=1).err


def test_raw_buffers_the_glsl_module_and_printf(project, device):
    project.kernel(glsl=compute("dst[0] = floatBitsToUint(2.0) >> 30;", "import glsl;"), suffix="slang")
    project.kernel(glsl=compute("dst[0] = raw.Load(0);", "ByteAddressBuffer raw, spare;"), name="raw", suffix="hlsl")
    project.kernel(glsl=compute('printf("%u", dst[0]);'), name="prints", suffix="slang")
    project.run("build", "-j1")
    assert result(project, device) == 1 and b"%u" in project.modules()["prints"]


def test_a_missing_compiler_is_named(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "slangpy", None)
    project.kernel(glsl=compute(""), suffix="slang")
    assert "shadergen[slang]" in project.run("build", status=1).err


def test_hlsl_by_glslc_has_its_bytes_and_its_lines(project):
    text = compute("dst[1] = 1;", attribute="")
    project.kernel('hlsl_compiler = "glslc"', text, 'yield Case("a", 1, outputs={"dst": (1, "u4")})', suffix="hlsl")
    assert "templates/k.hlsl:3: error: out of bounds" in project.run("verify", "--emulate", status=1).out
    assert project.modules()["k"] == glslc("-O", "--target-env=vulkan1.1", "-fshader-stage=comp", "templates/k.hlsl")
