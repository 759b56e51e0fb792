"""The macro library, through `verify` on the device and at every emulated width."""

import pytest


def test_reductions_work_at_any_width_and_span(project):
    project.kernel(
        "[axes]\nwave = [4, 8, 64, 0]\nspan = [4, 64, 128]\n[derived]\nop = \"{4: 'min', 64: 'max', 128: 'add'}[span]\"",
        """
        {% import "shadergen/wave.j2" as waves %}
        #version 450
        {{ waves.extensions(wave, clustered=true) }}
        layout(local_size_x = 128) in;
        layout(binding = 0) buffer Data { int data[]; };
        {{ waves.reduction("reduce", op, "int", wave, 128, span) }}
        void main() {
            uint i = gl_WorkGroupID.x * 128u + {{ waves.thread_index(wave) }};
            data[i] = reduce(data[i]) - reduce(-data[i]);
        }
        """,
        """
        span = variant.axes["span"]
        x, op = rng.integers(-999, 999, (256 // span, span), np.int32), {4: np.min, 64: np.max, 128: np.sum}[span]
        yield Case("twice", 256, {"data": x}, {"data": (op(x, axis=1) - op(-x, axis=1)).repeat(span)})
        """,
    )
    assert "12 passed" in project.run("verify", "--strict", "--widths", "4,128").out


def test_division_by_a_constant_and_conversions(project):
    project.kernel(
        'forbid = ["Float16", "Int8"]\n[axes]\ndivisor = [1, 3, 7, 64, 641, 4294967295]',
        """
        {% import "shadergen/divide.j2" as divide %}
        {% import "shadergen/types.j2" as types %}
        #version 450
        {{ types.storage_extensions("f16", "i8") }}
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer Data { uint data[]; };
        layout(binding = 1) buffer Halves { {{ types.glsl("f16", 2) }} halves; };
        layout(binding = 2) buffer Bytes { {{ types.glsl("i8") }} byte; };
        {{ divide.by_constant("quotient", divisor) }}
        void main() {
            data[gl_GlobalInvocationID.x] = quotient(data[gl_GlobalInvocationID.x]);
            halves = {{ types.narrow("f16", "3, " ~ types.lowest("f16"), 2) }};
            byte = {{ types.narrow("i8", "int(gl_NumWorkGroups.x) - 7") }};
        }
        """,
        """
        d = variant.axes["divisor"]
        x = np.array([0, d - 1, d, 2**32 - 1, 2**32 // d * d - 1, *rng.integers(0, 2**32, 123)], np.uint32)
        expected = {"data": x // d, "halves": np.array([3, -65504], np.float16), "byte": np.array([-5], np.int8)}
        yield Case("edges", 128, {"data": x}, expected, atol=0)
        """,
    )
    assert "6 passed" in project.run("verify", "--strict").out


@pytest.mark.slow
def test_scans_work_at_any_width_and_can_be_called_twice(project):
    project.kernel(
        """
        where = ["threads % (wave or 1) == 0"]
        [axes]
        wave = [8, 32, 0]
        threads = [32, 45, 96]
        kind = ["add", "exclusive", "min", "max"]
        """,
        """
        {% import "shadergen/wave.j2" as waves %}
        #version 450
        {{ waves.extensions(wave) }}
        layout(local_size_x = {{ threads }}) in;
        layout(binding = 0) buffer Data { int data[]; };
        {{ waves.scan("scan", "add" if kind == "exclusive" else kind, "i32", wave, threads, kind == "exclusive") }}
        void main() {
            uint i = gl_WorkGroupID.x * {{ threads }}u + {{ waves.thread_index(wave) }};
            data[i] = scan(data[i]) - scan(-data[i]);
        }
        """,
        """
        kind, x = variant.axes["kind"], rng.integers(-999, 999, (2, variant.axes["threads"]), np.int32)
        op = {"min": np.minimum, "max": np.maximum}.get(kind, np.add)
        want = op.accumulate(x, 1) - op.accumulate(-x, 1) - 2 * x * (kind == "exclusive")
        yield Case("twice", x.size, {"data": x}, {"data": want})
        """,
    )
    assert "28 passed" in project.run("verify", "--strict").out


EVERY_MACRO = """
    {% import "shadergen/types.j2" as types %}
    {% import "shadergen/floats.j2" as floats %}
    {% import "shadergen/wave.j2" as waves %}
    #version 450
    {{ types.arithmetic_extensions(type) }}
    {{ waves.extensions(wave, type=type) }}
    {{ floats.preserve_specials(type) if "f" in type }}
    layout(local_size_x = 64) in;
    layout(binding = 0) buffer Data { {{ types.glsl(type) }} data[]; };
    {{ waves.reduction("total", "add", type, wave, 64) }}
    {{ waves.scan("running", "add", type, wave, 64, exclusive=true) }}
    void main() {
        uint i = {{ waves.thread_index(wave) }};
        data[i] = {{ types.narrow(type, types.widen(type, "total(data[i]) - running(data[i])")) }};
    }
"""


def test_every_macro_takes_a_types_short_name_or_its_glsl_one(project):
    names = {"f32": "float", "f16": "float16_t", "u8": "uint8_t", "i64": "int64_t"}
    cases = """
        dtype = np.dtype(variant.axes["type"].removesuffix("_t").replace("f16", "f2").replace("f32", "float")
            .replace("u8", "u1").replace("i64", "i8"))
        x = rng.integers(0, 3, 64).astype(np.float32 if dtype == float else dtype)
        yield Case("what is left", 64, {"data": x}, {"data": x[::-1].cumsum()[::-1].astype(x.dtype)})
    """
    project.kernel(f"[axes]\ntype = {[*names, *names.values()]}\nwave = [32, 0]", EVERY_MACRO, cases)
    assert "16 passed" in project.run("verify", "--strict", "--emulate").out
    modules = project.modules()
    assert all(modules[f"k_{short}_wave32"] == modules[f"k_{glsl}_wave32"] for short, glsl in names.items())


def test_a_misspelt_type_is_named_with_the_right_ones(project):
    project.kernel('[axes]\ntype = ["fp16"]\nwave = [0]', EVERY_MACRO)
    assert "'fp16' is not a type; use one of bf16, f16, f32" in project.run("build", status=1).err


def test_a_finding_inside_a_macro_stands_at_the_line_that_calls_it(project):
    project.kernel(
        '[axes]\ntype = ["f32"]\nwave = [32]',
        EVERY_MACRO,
        'yield Case("short", 64, outputs={"data": np.ones(63, "f4")})',
    )
    (variant,) = project.json("verify", "--emulate", status=1)["variants"]
    assert {(finding["file"], finding["line"]) for finding in variant["findings"]} == {("templates/k.comp.j2", 14)}
