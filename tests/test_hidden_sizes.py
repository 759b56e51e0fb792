"""What a plain `verify` tries that no case asks for: the widest subgroups, and a folded grid."""

from projects import shader

SUBGROUPS = "#extension GL_KHR_shader_subgroup_basic : require"
FOLDED = "uint group = gl_WorkGroupID.AXIS + gl_WorkGroupID.z * gl_NumWorkGroups.AXIS;"


def test_width_128_is_tried_even_where_a_workgroup_cannot_fill_it(project):
    glsl = shader("dst[gl_LocalInvocationIndex] = min(64u / gl_SubgroupSize, 1u);", SUBGROUPS, "{{ size }}")
    project.kernel(
        "axes.size = [64, 128]", glsl, 'yield Case("c", 1, expected={"dst": np.ones(variant.axes["size"], "u4")})'
    )
    variants = project.json("verify", "--emulate", status=1)["variants"]
    statuses = [{run["width"]: run["status"] for run in variant["runs"]} for variant in variants]
    assert statuses == [dict.fromkeys((8, 16, 32, 64), "passed") | {128: "failed"}] * 2


def test_a_kernel_that_has_fold_is_run_folded(project):
    def kernel(name, body, axis="x", result='expected={"dst": np.arange(n, dtype="u4")}'):
        cases = (
            f'for n in (1, 2, 4, 5): yield Case(f"n={{n}}", {"n" if axis == "x" else "(1, n)"}, {{"n": n}}, {result})'
        )
        glsl = shader(body.replace("AXIS", axis), "layout(push_constant) uniform P { uint n; };")
        project.kernel(f'dispatch.fold = "{axis}"', glsl, cases, name)

    for axis in "xy":
        kernel(f"right_{axis}", FOLDED + "if (group < n) dst[group] = group;", axis)
        kernel(f"ignores_{axis}", "uint group = gl_WorkGroupID.AXIS; if (group < n) dst[group] = group;", axis)
    kernel("no_guard", FOLDED + "dst[group] = group;")
    kernel(
        "no_reference", FOLDED + "if (group < n) dst[group] = gl_WorkGroupID.x;", result='outputs={"dst": (n, "u4")}'
    )
    results = {v["name"]: v for v in project.json("verify", "--emulate", status=1)["variants"]}
    assert [name for name, v in results.items() if v["status"] != "failed"] == ["right_x", "right_y"]
    assert all("when the grid is folded into" in v["reason"] for v in results.values() if v["status"] == "failed")
    assert "dst[5], which has 5 elements, when the grid is folded into 2x1x3" in results["no_guard"]["reason"]


def test_a_case_that_is_too_large_to_emulate_leaves_the_folding_to_the_next(project):
    cases = 'for n in (2**31 + 1, 5): yield Case(f"n={n}", n, expected={"dst": np.arange(5, dtype="u4")})'
    project.kernel(
        'dispatch.fold = "x"', shader("if (gl_WorkGroupID.x < 5u) dst[gl_WorkGroupID.x] = gl_WorkGroupID.x;"), cases
    )
    out = project.run("verify", "--emulate", "--max-steps", "100", status=1).out
    assert "case 'n=5'" in out and "when the grid is folded into 2x1x3" in out
