"""The two promises to users of a release: their files keep opening, and their programs keep working.

Nothing in stored/ is ever regenerated. A folder named after a release holds a project, and what that release made of it and said of itself.
"""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from surface import surface

from shadergen import manifest
from shadergen.reports import read_result
from shadergen.runtime import load
from shadergen.targets._tuned import fingerprint, read_winners

STORED = Path(__file__).with_name("stored")
RESULTS = STORED / "a6a5063-results"
each_release = pytest.mark.parametrize("release", [STORED / "f656d4b", STORED / "a6a5063"], ids=lambda path: path.name)


def test_a_manifest_and_a_tuning_file_of_format_1(device):
    x, y = np.arange(300, dtype=np.float32), np.empty(300, np.float32)
    with load(STORED / "format1", device) as lib:
        lib.kernel("scale")(300, src=x, dst=y, n=300, factor=2.0)
        (winner,) = read_winners(STORED / "format1/tuning.json")
        assert winner.fingerprint == fingerprint(lib.kernel(winner.variant).variant)
    np.testing.assert_array_equal(y, x * 2)


def holds(new, old):
    """Whether `new` is `old`, or that with more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@each_release
def test_a_released_build_opens_whole_and_runs(device, release):
    with load(release / "built", device) as lib:
        assert holds(
            json.loads(msgspec.json.encode(lib.manifest)), json.loads((release / "built/manifest.json").read_text())
        )
        sums = np.empty(2, np.float32)
        lib.kernel("total", dtype="f16", MEAN=True)(2, src=np.ones((2, 90), np.float16), sums=sums, rows=2, columns=90)
        winners = read_winners(release / "built/tuning.json")
        by_name = {variant.name: variant for variant in lib.manifest.variants}
    np.testing.assert_allclose(sums, 2, rtol=1e-6)
    assert {winner.fingerprint == fingerprint(by_name[winner.variant]) for winner in winners} == {True}


@each_release
def test_released_kernel_files_give_the_same_variants_and_pass(project, release):
    shutil.copytree(release, project.path, dirs_exist_ok=True)
    assert "16 passed" in project.run("verify", "--out", "built", "--emulate", "total").out
    project.run("build", "--out", "built")
    then, now = manifest.read(release / "built/manifest.json"), project.manifest("built")
    kept = "name", "axes", "constants", "local_size", "tile", "wave", "fold", "output"
    for old, new in zip(then.variants, now.variants, strict=True):
        assert [getattr(new, key) for key in kept] == [getattr(old, key) for key in kept]
        assert new.sha256 == old.sha256 or new.kernel == "total"  # which uses our macros, and those may improve
    assert now.kernels == then.kernels
    assert (project / "built/tuning.json").read_bytes() == (release / "built/tuning.json").read_bytes()


@each_release
def test_released_names_flags_and_macros_take_the_same_arguments(release):
    now = surface()
    for name, before in json.loads((release / "surface.json").read_text()).items():
        assert name in now
        after = now[name]
        positional = [p for p in before if p[1].startswith("POSITIONAL")]
        assert [p[0] for p in after[: len(positional)]] == [p[0] for p in positional], name
        by_name = {p[0]: p for p in after}
        for parameter, kind, default in before:  # one that was required may have gained a default
            assert by_name[parameter][1] == kind and default in (None, by_name[parameter][2]), (name, parameter)
        added = [p for p in after if p[0] not in {old[0] for old in before}]
        assert all(default is not None or kind.startswith("VAR") for _, kind, default in added), name


def test_a_manifest_of_the_first_release_gains_what_a_new_build_would_say(project):
    shutil.copytree(STORED / "f656d4b-images", project.path, dirs_exist_ok=True)
    then = project.manifest("built")
    project.run("build")
    (old,), (new,) = then.variants, (now := project.manifest()).variants
    assert old.depends_on_host == new.depends_on_host == {"local_size": (0,), "tile": (0,)}
    assert then.interfaces[old.interface].bindings == now.interfaces[new.interface].bindings
    assert then.needs[old.needs] == now.needs[new.needs]


def test_a_saved_dispatch_of_format_1(project):
    shutil.copytree(STORED / "saved1", project / "templates")
    (variant,) = project.json("verify", "--emulate", status=1)["variants"]
    assert [(f["kind"], f["line"], f["widths"]) for f in variant["findings"]] == [("out_of_bounds", 9, [16])]


def test_a_saved_dispatch_of_format_1_keeps_its_image_address_and_constants(project):
    shutil.copytree(RESULTS / "templates", project / "templates")
    (variant,) = project.json("verify", "mix", "--emulate", status=1)["variants"]
    assert [(f["kind"], f["line"], f["widths"]) for f in variant["findings"]] == [("out_of_bounds", 11, [64])]
    project.edit("templates/mix.comp", "#version 450", "#version 450\n#extension GL_EXT_debug_printf : require")
    project.edit("templates/mix.comp", "if (i <= n) dst[i] = ", 'if (i == 3u) debugPrintfEXT("%.2f", ')
    project.edit("templates/mix.comp", ".g;", ".g); if (i < n) dst[i] = 0.0;")
    assert f": {0.5 * 4 + 13 / 15:.2f}\n" in project.run("verify", "mix", "--emulate").out


@pytest.mark.parametrize("name", ["verify.json", "run.json"])
def test_results_of_format_1_open_whole(project, name):
    old, new = json.loads((RESULTS / name).read_text()), json.loads(msgspec.json.encode(read_result(RESULTS / name)))
    old["variants"] = [variant for variant in old["variants"] if variant["name"] != "(the program)"]
    flags = {"has_findings": "finding", "is_compared": "disagreement", "mismatch": "wrong_result"}
    for run in (run for variant in old["variants"] for run in variant["runs"]):
        run["why"] = next(iter([why for flag, why in flags.items() if run.pop(flag)]), None)
    assert holds(new, old | {"format": 2, "passed": False})
    project.run("report", RESULTS / name, "--junit", "out.xml", "--html", "out.html")
    other = "the program exited with status 3" if name == "run.json" else "dst[3] is 0.0, expected 3.0"
    for text in ((project / "out.xml").read_text(), (project / "out.html").read_text()):
        assert "writes dst[6]" in text and other in text


def test_a_baseline_of_format_1(project):
    shutil.copytree(STORED / "baseline1", project.path, dirs_exist_ok=True)
    assert "1 error" in project.run("verify", "--emulate", status=1).out
    assert "1 known" in project.run("verify", "--emulate", "--baseline", "known.toml").out
