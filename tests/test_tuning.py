import json
import signal

import pytest
from projects import shader, wait_for

from shadergen.runtime import load
from shadergen.tuning._radv import radv_driver

needs_radv = pytest.mark.skipif(not radv_driver(), reason="RADV is not installed")

# The work differs ten-thousandfold, so the winner does not depend on the machine's load.
WORK = shader(
    """uint rounds = {{ {"tall": "wide ? 50000u : 1u", "wide": "wide ? 1u : 20000u", "slow": "60000u", "wrong": "0u"}[suits] }}, v = dst[1];
    for (uint n = 0u; n < rounds; ++n) v = v * v + 3u;
    dst[1] = v; dst[0] = {{ 2 if suits == "wrong" else 1 }}u;""",
    "layout(push_constant) uniform P { bool wide; };",
)
CASES = """
import numpy as np
from shadergen.verify import Case, Expect

def cases(variant, rng):
    yield Case("one", 1, {"wide": False}, {"dst": Expect(np.ones(2, np.uint32), mask=[True, False])})

def benchmarks(variant, rng):
    for name in ("tall", "wide"):
        yield Case(name, 32, {"wide": name == "wide"}, scratch={"dst": (2, np.uint32)}, shape_class=name, flops=1e6)
"""


@pytest.fixture
def work(project):
    project.kernel('tunable = ["suits"]\n[axes]\nsuits = ["slow", "wrong", "tall", "wide"]', WORK)
    project.write({"templates/k.py": CASES})
    return project


def picks(device):
    with load("build", device) as lib:
        return [lib.kernel("k", shape_class=name).variant.axes["suits"] for name in ("tall", "wide")]


def test_the_runtime_takes_the_fastest_correct_variant_until_its_module_changes(work, device):
    work.run("build")
    assert picks(device) == ["slow", "slow"]
    assert list(work.json("tune", status=1)["rejected"]) == ["k_wrong"]
    assert picks(device) == ["tall", "wide"]
    stored = json.loads((work / "build/tuning.json").read_text())
    overall = next(winner["variant"] for winner in stored["winners"] if winner["shape_class"] is None)
    with load("build", device) as lib:
        assert lib.kernel("k", shape_class="unheard of").variant.name == lib.kernel("k").variant.name == overall
    work.edit("templates/k.comp.j2", "+ 3u", "+ 5u")
    work.run("build")
    assert json.loads((work / "build/tuning.json").read_text()) == stored
    assert picks(device) == ["slow", "slow"]


@pytest.mark.parametrize("command", ["tune", "bench"])
def test_an_emulated_device_is_not_timed(work, monkeypatch, command):
    monkeypatch.setenv("SHADERGEN_DEVICE", "emulated:minimum")
    assert "would be the emulator's" in work.run(command, status=1).err
    assert not (work / "build/tuning.json").exists()


@pytest.mark.slow
def test_a_stopped_run_resumes(work):
    process = work.spawn("tune")
    wait_for((work / "build/.shadergen/tune.json").exists)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    resumed = work.json("tune", status=1)
    assert resumed["resumed"] >= 1
    assert resumed["resumed"] + resumed["timed"] == 4


@pytest.mark.slow
def test_bench_reports_rates_on_the_named_shapes_else_on_the_cases(work):
    result = work.json("bench", "k_tall", "--html", "page.html")
    assert [timing["shape"] for timing in result["timings"]] == ["tall", "wide"]
    for timing in result["timings"]:
        assert timing["tflop_per_s"] == pytest.approx(1 / timing["microseconds"])
        assert timing["share_of_copy"] == pytest.approx(8e-3 / timing["microseconds"] / result["copy_gb_per_s"])
    assert (work / "page.html").read_text().count('class="bar"') == 2
    work.edit("templates/k.py", "def benchmarks", "def unused")
    assert "k: one" in work.run("bench", "k_tall").out


@needs_radv
def test_the_variant_for_amd_wave32_divides_in_f64_and_its_sibling_does_not(project, bundled_build):
    bundled = "--builtin", "--out", bundled_build()
    listed = project.json("list-variants", "quantize_f32*", "--profile", "amd-rdna", *bundled)["variants"]
    (chosen,) = [variant for variant in listed if variant["selected"]]
    (sibling,) = [v for v in listed if v["axes"] == chosen["axes"] and v is not chosen]
    assert (chosen["axes"]["wave"], sibling["constants"]["RCP_D"]) == (32, False)
    found = project.json("analyze", chosen["name"], sibling["name"], "--gpu", "gfx1100", "--isa", *bundled)["variants"]
    assert {v["name"]: "v_fma_f64" in v["isa"] for v in found} == {chosen["name"]: True, sibling["name"]: False}


@needs_radv
@pytest.mark.parametrize("gpu", ["gfx1100", "navi21", "vega10"])
@pytest.mark.slow
def test_every_bundled_variant_that_fits_compiles_for_amd(project, bundled_build, gpu):
    found = project.json("analyze", "--gpu", gpu, "--builtin", "--out", bundled_build(), "-j1")["variants"]
    compiled = [variant for variant in found if variant["status"] == "compiled"]
    assert len(compiled) > len(found) / 2
    assert all(variant["statistics"]["VGPRs"] > 0 for variant in compiled)


def test_analyze_says_what_to_install_and_what_a_live_driver_lacks(scale, monkeypatch):
    assert "4 compiled" in scale.run("analyze").out
    monkeypatch.setenv("SHADERGEN_RADV", "nowhere.json")
    assert "mesa-vulkan-drivers" in scale.run("analyze", "--gpu", "gfx1100", status=1).err
