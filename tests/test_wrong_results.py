"""A wrong result is a finding at its store, and can be traced and saved."""

import numpy as np
import pytest
from projects import shader

from shadergen.verify.comparing._pattern import pattern_of

SOFTMAX = """#version 450
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer A { float src[]; };
layout(binding = 1) writeonly buffer B { float dst[]; };
shared float parts[32];
float raised(float x) {
    return exp(x);
}
void main() {
    uint me = gl_LocalInvocationIndex;
    float harmless = 1.0 / (1.0 + exp(src[0] + 500.0));
    parts[me] = raised(src[me]) + harmless;
    barrier();
    float total = 0.0;
    for (uint k = 0; k < 32; k++) {
        total += parts[k];
    }
    dst[me] = parts[me ^ 1] / total;
}
"""
SOFTMAX_CASES = """
x = np.zeros(32, np.float32)
x[5] = 100
e = np.exp(x.astype(float))
yield Case("large", 32, {"src": x}, {"dst": (e / e.sum())[np.arange(32) ^ 1]})
"""
ROWS = """#version 450
layout(local_size_x = {{ block }}) in;
layout(binding = 0) writeonly buffer B { uvec2 dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= 24) return;
    dst[i] = uvec2(1);
    if (i >= 18) dst[i].y = 2;
}
"""
ROWS_CASES = 'yield Case("ones", 24, expected={"dst": np.ones((4, 12), np.uint32)})'


def test_it_is_told_once_at_the_last_store_and_never_excused(project):
    project.kernel("axes.block = [8, 16]", ROWS, ROWS_CASES)
    out = project.run("verify", "--baseline", "known.toml", "--update-baseline", status=1).out
    assert out.startswith(
        "templates/k.comp.j2:8: error: dst[3, 1] is 2, expected 1; 6 of 48 elements differ by up to 1, "
        "only every second column from 1 on of the last row (rtol=0, atol=0); "
        "invocation (2, 0, 0) of workgroup (2, 0, 0) wrote it [wrong_result]"
    )
    assert (out.count("[wrong_result]"), "FAILED" in out) == (1, False)
    assert "in 2 variants (k_block8, k_block16), at width 32 and on the device" in out
    project.write({"shadergen.toml": '[[allow]]\nkind = "wrong_result"\nreason = "no"'})
    assert "kind" in project.run("verify", status=1).err


@pytest.mark.parametrize(
    ("args", "words"), [("{}", "dst is never written"), ('{"dst": ones * 0}', "dst[0] is 0, expected 1")]
)
def test_an_output_that_the_shader_never_uses_has_no_store(project, args, words):
    project.kernel(glsl=shader(""), cases=f'ones = np.ones(1, "u4")\nyield Case("a", 1, {args}, {{"dst": ones}})')
    out, err = project.run("verify", "--emulate", status=1)
    assert (words in out, err) == (True, "")


def test_a_nan_names_the_operations_that_made_it(project):
    project.kernel(glsl=SOFTMAX, cases=SOFTMAX_CASES)
    (found,) = project.json("verify", "--emulate", status=1)["variants"][0]["findings"]
    nan, infinity = found["other"], found["other"]["other"]
    assert (found["line"], nan["line"], infinity["line"]) == (18, 18, 7)
    assert "dst[4] is made: inf / inf gives NaN, in invocation (4, 0, 0)" in nan["role"]
    assert "exp(100.0) gives inf, in invocation (5, 0, 0)" in infinity["role"]


def test_a_trace_shows_each_line_with_its_values_and_folds_loops(project):
    project.kernel(glsl=SOFTMAX, cases=SOFTMAX_CASES.replace("100", "0"))
    out = project.run("verify", "k", "--case", "large", "--trace", "dst[ 3 ]").out
    lines = [(line.split("|")[0].strip(), line.partition("// ")[2]) for line in out.split("\n")]
    assert "dst[ 3 ] was last written by invocation (3, 0, 0) of workgroup (0, 0, 0)" in out
    assert {("10", "me = 3"), ("12", "reads src[3] = 0.0; x = 0.0"), ("7", "returns 1.0")} <= set(lines)
    totals = [done.split("; ")[-1] for line, done in lines if line == "16"]
    assert (totals, "29 rounds left out" in out) == (["total = 1.0", "total = 2.0", "total = 32.0"], True)
    assert lines[-3] == ("18", "reads parts[2] = 1.0; dst[3] = 0.03125")


@pytest.mark.parametrize(
    ("element", "status", "words"),
    [
        ("dst[1, 2]", 0, "dst[7] = (1, 1)"),
        ("dst[1][2]", 0, "dst[7] = (1, 1)"),
        ("dst[14]", 0, "dst[7] = (1, 1)"),
        ("dst[48]", 1, "dst has the shape [4, 12]"),
        ("out[1]", 1, "name one such as dst[0]"),
    ],
)
def test_an_element_goes_by_its_index_in_the_reference(project, element, status, words):
    project.kernel("axes.block = [8]", ROWS.replace("= 2;", "= 1;"), ROWS_CASES)
    assert words in "".join(project.run("verify", "--emulate", "--case", "ones", "--trace", element, status=status))


def test_the_arrays_of_a_case_can_be_saved(project):
    project.kernel(glsl=SOFTMAX, cases=SOFTMAX_CASES)
    project.run("verify", "--case", "large", "--save-arrays", "arrays.npz", status=1)
    arrays = np.load(project / "arrays.npz")
    assert (arrays["src"][5], arrays["dst.expected"][4], np.isnan(arrays["dst.actual"][4])) == (100, 1, True)


@pytest.mark.parametrize(
    ("shape", "where", "words"),
    [
        ((5, 8), np.s_[-1], "only the last row"),
        ((5, 8), np.s_[:, -3:], "only the last 3 columns"),
        ((5, 8), np.s_[1:3], "only rows 1 to 2"),
        ((100,), np.s_[1::2], "only every second element from 1 on"),
        ((200,), np.arange(200) % 64 >= 32, "only 32 elements in every 64 from 32 on"),
        ((2, 5, 8), np.s_[1], "only the last position of axis 0"),
        ((100,), [3, 50, 51, 77], ""),
        ((100,), np.s_[:], ""),
        ((8, 8), np.eye(8, dtype=bool), ""),
    ],
)
def test_the_pattern_of_wrong_elements(shape, where, words):
    wrong = np.zeros(shape, bool)
    wrong[where] = True
    assert pattern_of(wrong) == words
