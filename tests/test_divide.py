"""`divide.exact` against IEEE division, bit for bit, on the device and in the emulator."""

import numpy as np
import pytest

from shadergen.runtime import load

INF, NAN, LARGEST = np.inf, np.nan, float(np.finfo(np.float32).max)
KERNEL_FILE = "[axes]\nfp64 = [false, true]"
TEMPLATE = """
    {% import "shadergen/divide.j2" as divide %}
    {% import "shadergen/floats.j2" as floats %}
    #version 450
    {{ floats.preserve_specials("f32") }}
    layout(local_size_x = 64) in;
    layout(binding = 0) readonly buffer Operands { uvec2 operands[]; };
    layout(binding = 1) writeonly buffer Quotients { uint quotients[]; };
    layout(push_constant) uniform Parameters { uint count; };
    {{ divide.exact("divide", fp64) }}
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i < count) quotients[i] = floatBitsToUint(divide(uintBitsToFloat(operands[i].x), uintBitsToFloat(operands[i].y)));
    }
"""
# a, b and a / b
WORKED = [
    (1, 0.0, INF),
    (1, -0.0, -INF),
    (1, INF, 0.0),
    (-1, INF, -0.0),
    (INF, 2, INF),
    (INF, -0.0, -INF),
    (-0.0, 3, -0.0),
    (-0.0, -INF, 0.0),
    (0.0, 0.0, NAN),
    (INF, INF, NAN),
    (NAN, 1, NAN),
    (0.0, NAN, NAN),
    (3e38, 0.5, INF),
    (-3e38, 0.5, -INF),
    (LARGEST, 1, LARGEST),
    (LARGEST, 1 - 2**-24, INF),
    (LARGEST, LARGEST, 1),
    (2.0**127, 1.5 * 2**127, 2 / 3),
    (2.0**-140, 2.0**-149, 512),
    (2.0**-149, 2, 0.0),  # a tie, which rounds to even
    (3 * 2.0**-149, 2, 2.0**-148),
    (-1e-30, 1e30, -0.0),
]


def operands():
    """The worked examples, every pair of edge values, then random bits and random denormals."""
    rng = np.random.default_rng(0)
    powers = np.float32(2) ** np.array([-149, -127, -126, -63, -62, -1, 0, 1, 62, 63, 126, 127], np.float32)
    edges = np.concatenate([powers, np.nextafter(powers, 0), np.nextafter(powers, INF), [LARGEST, INF, NAN]])
    pairs = np.stack(np.meshgrid(edges, [*edges, *-edges]), -1).reshape(-1, 2)
    random = rng.integers(0, 2**32, (20_000, 2), np.uint32)
    random[:2000] >>= rng.integers(7, 32, (2000, 2), np.uint32)
    chosen = np.concatenate([np.array(WORKED)[:, :2], pairs]).astype(np.float32)
    return np.concatenate([chosen, random.view(np.float32)])


def bits(values):
    """With every NaN made the same."""
    return np.where(np.isnan(values), np.float32(NAN), values).view(np.uint32)


@pytest.mark.parametrize("fp64", [False, True])
def test_quotients_are_ieees(project, device, fp64):
    project.kernel(KERNEL_FILE, TEMPLATE)
    project.run("build")
    pairs = operands()
    got = np.empty(len(pairs), np.float32)
    with load(project / "build", device) as lib:
        kernel = lib.kernel("k", fp64=fp64)
        kernel(got.size, operands=pairs.view(np.uint32), quotients=got.view(np.uint32), count=got.size)
    np.testing.assert_array_equal(bits(got[: len(WORKED)]), bits(np.array(WORKED, np.float32)[:, 2]))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(bits(got), bits(pairs[:, 0] / pairs[:, 1]))


def test_the_emulator_agrees(project):
    worked = np.array([row for row in WORKED if not np.isnan(row[2])], np.float32).view(np.uint32)
    project.kernel(
        KERNEL_FILE,
        TEMPLATE,
        f"""
        rows = np.array({worked.tolist()}, np.uint32)
        args = {{"operands": rows[:, :2].copy(), "count": len(rows)}}
        yield Case("worked", len(rows), args, {{"quotients": rows[:, 2].copy()}})
        """,
    )
    assert "2 passed" in project.run("verify", "--emulate", "--strict").out
