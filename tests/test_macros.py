"""The macro library, through `verify` on the device and at every emulated width."""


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
