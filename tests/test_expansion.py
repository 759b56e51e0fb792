import itertools

import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings, strategies as st
from projects import python, shader

from shadergen.spec._layout import find_layout
from shadergen.spec._plan import plan

KERNEL = """
    where = ["fp64 or not RCP_D", "tile.rows <= wave or wave == 0"]
    [axes]
    wave = [32, 0]
    fp64 = [true, false]
    tile = [{ name = "tall", rows = 64 }, { name = "flat", rows = 2 }]
    [derived]
    cells = "tile.rows * 4"
    [constants]
    RCP_D = { id = 13, default = false, vendors = { amd = true, 0x8086 = false } }
    W32 = { id = 14, value = "wave == 32" }
    UNROLL = { id = 1, values = [1, 4] }
    BIAS = { id = 2, default = -0.5 }
    [dispatch]
    tile = ["cells", 2]
    fold = "y"
"""
CONSTANTS = """layout(constant_id = 13) const bool RCP_D = false; layout(constant_id = 14) const bool W32 = false;
layout(constant_id = 1) const int UNROLL = 1; layout(constant_id = 2) const float BIAS = 0.0;"""


def test_every_form_expands_and_constants_share_modules(project):
    project.kernel(KERNEL, shader("dst[0] = {{ cells + wave }}u;", CONSTANTS, "32"))
    listed = project.json("list-variants")["variants"]
    assert len(listed) == 18
    assert listed[0] == {
        "name": "k_wave32_fp64_flat_no_rcp_d_unroll1",
        "kernel": "k",
        "axes": {"wave": 32, "fp64": True, "tile": {"name": "flat", "rows": 2}},
        "constants": {"RCP_D": False, "W32": True, "UNROLL": 1, "BIAS": -0.5},
    }
    built = project.json("build")
    assert (built["variants"], built["modules"], built["compiled"]) == (18, 3, 3)
    first = project.manifest().variants[0]
    assert (first.tile, first.fold, first.wave) == ((8, 2, 1), "y", 32)


def test_listing_filters_and_explains(project):
    project.kernel(KERNEL)
    found = project.json("list-variants", "*_unroll4", "--axis", "tile=tall", "--axis", "RCP_D=true", "--excluded")
    assert [variant["name"] for variant in found["variants"]] == ["k_wave0_fp64_tall_rcp_d_unroll4"]
    assert {entry["where"] for entry in found["excluded"]} == {"fp64 or not RCP_D", "tile.rows <= wave or wave == 0"}
    assert "18 variants, 14 excluded" in project.run("list-variants", "--excluded").out
    assert "did you mean 'tall'" in project.run("list-variants", "--axis", "tile=tal", status=1).err
    assert "no kernel or variant matches 'q*'" in project.run("list-variants", "q*", status=1).err


def test_listing_needs_no_compiler(project):
    project.kernel(KERNEL)
    ran = python("from shadergen.cli._main import main; exit(main(['list-variants', '--toolchain', 'nowhere']))")
    assert ran.returncode == 0
    assert "18 variants" in ran.stdout


def test_sizes_say_what_dropping_a_value_saves(project):
    project.kernel("[axes]\nused = [1, 2]\nunused = [1, 2]", shader("dst[0] = {{ used + 10 }}u;"))
    sizes = {(s["axis"], s["value"]): s["bytes"] for s in project.json("list-variants", "--sizes")["sizes"]}
    assert sizes["used", "1"] == len(project.modules()["k_used1_unused1"]) == sizes[None, None] / 2
    assert sizes["unused", "1"] == 0


@pytest.mark.parametrize("file", ["shadergen.toml", "pyproject.toml"])
def test_a_project_file_gives_folders_and_defaults_from_any_subfolder(project, monkeypatch, file):
    table = "[tool.shadergen]\n" if file == "pyproject.toml" else ""
    settings = 'source = "."\nout = "gen"\ninclude_dirs = ["inc"]\ntarget = "vulkan1.2"\ndefines = { A = 1 }\n'
    project.write({file: table + settings, "inc/b.h": "#define C 3", "gen/x.toml": "", "Cargo.toml": "[package]"})
    project.kernel("defines = { B = 2 }", shader("dst[0] = A + B + C;", "#include <b.h>"), suffix="comp")
    monkeypatch.chdir(project / "templates")
    project.run("build")
    assert [needs.vulkan for needs in project.manifest("gen").needs.values()] == [(1, 2)]


def test_a_line_of_tags_leaves_nothing_and_other_lines_keep_their_ends(project):
    project.kernel(
        "[axes]\non = [true]",
        "#define A {% if on %}1{% endif %}\n#define B \\\n  {% for n in (1, 2) %}\n  +{{ n }} \\\n  {% endfor %}\n  +{{ on }}\n",
    )
    assert project.run("show", "k_on", "--glsl").out == "#define A 1\n#define B \\\n  +1 \\\n  +2 \\\n  +true\n"


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    axes=st.dictionaries(
        st.sampled_from("abcd"), st.lists(st.integers(-9, 9), min_size=1, max_size=4, unique=True), min_size=1
    ),
    data=st.data(),
)
def test_variants_are_the_product_that_passes_where_in_order(project, axes, data):
    bound = data.draw(st.integers(sum(map(min, axes.values())), 40))
    project.kernel(tomli_w.dumps({"where": [f"{' + '.join(axes)} <= {bound}"], "axes": axes}))
    planned = plan(find_layout())
    assert [tuple(v.axes.values()) for v in planned] == [
        c for c in itertools.product(*axes.values()) if sum(c) <= bound
    ]
    assert len({v.name for v in planned if v.name.isidentifier()}) == len(planned)


def test_booleans_work_in_the_preprocessor_and_axes_may_shadow_functions(project):
    toml = 'where = ["max != 4", "min(1, 2) == 1"]\n[axes]\nbig = [true, false]\nmax = [2, 4]'
    project.kernel(
        toml, shader("dst[0] = N;", "#if {{ big }}\n#define N 5u\n#else\n#define N 6u {% raw %}\n{% endraw %}\n#endif")
    )
    built = project.json("build")
    assert (built["variants"], built["modules"]) == (2, 2)
