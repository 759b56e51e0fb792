"""analyze --against and bench --against, and their reports."""

import json
from xml.etree import ElementTree

import pytest
from projects import shader

from shadergen.tuning._against import time_change
from shadergen.tuning._radv import radv_driver

needs_radv = pytest.mark.skipif(not radv_driver(), reason="RADV is not installed")

TILED = shader(
    "uint i = gl_LocalInvocationIndex; tile[dst[i]] = i; barrier(); dst[i] = tile[dst[i + 64]];",
    "shared uint tile[{{ words }}];",
    "64",
)
LOOP = shader("uint v = dst[1]; for (uint n = 0u; n < {{ rounds }}u; ++n) v = v * v + 3u; dst[1] = v;")
LOOP_CASES = 'yield Case("long", 32, scratch={"dst": (2, np.uint32)})'


def tiles(*words):
    return f'tunable = ["words"]\naxes.words = {list(words)}'


def commit(project, before, after, glsl=TILED, cases=None):
    """Builds one kernel file into `before`, and leaves the other as today's."""
    project.kernel(before, glsl, cases)
    project.run("build", "--out", "before", "-j1")
    project.kernel(after, glsl, cases)


def compare(project, *flags, command="analyze", status=0):
    return project.json(command, "--against", "before", "-j1", *flags, status=status)["comparison"]


def changes(comparison, measure):
    return {
        (v["name"], v["was"]): (c["before"], c["after"])
        for v in comparison["variants"]
        for c in v["changes"]
        if c["measure"] == measure
    }


@needs_radv
@pytest.mark.slow
def test_a_tile_that_halves_occupancy_fails_past_its_threshold(project):
    commit(project, tiles(2048), tiles(4096))
    amd = "--gpu", "gfx1100"
    found = compare(project, *amd, "--threshold", "occupancy=50")
    assert changes(found, "shared") == {("k_words4096", "k_words2048"): (8192, 16384)}
    ((before, after),) = changes(found, "occupancy").values()
    assert before == 2 * after
    out = project.run("analyze", *amd, "--against", "before", "--threshold", "Occupancy=25%", status=1).out
    assert "FAILED k_words4096 (was k_words2048)" in out and "waves (-50.0%), past the threshold of 25%" in out
    commit(project, tiles(4096), tiles(2048))
    compare(project, *amd, "--threshold", "0")


@needs_radv
def test_registers_and_a_first_spill_are_seen(project):
    body = """uint v[{{ N }}];
        {% for n in range(N) %} v[{{ n }}] = atomicAdd(dst[gl_LocalInvocationIndex + {{ n }}], 1u); {% endfor %}
        {% for n in range(N) %} atomicAdd(dst[gl_LocalInvocationIndex], v[{{ N - 1 - n }}]); {% endfor %}"""
    commit(project, "derived.N = '4'", "derived.N = '300'", shader(body, local_size="64"))
    found = compare(project, "--gpu", "navi21", "--threshold", "spills=1000", status=1)
    (spills,), (registers,) = changes(found, "spills").values(), changes(found, "registers").values()
    assert spills[0] == 0 < spills[1] and registers[0] < registers[1] == 256


@pytest.mark.slow
def test_a_measures_own_threshold_wins_over_the_general_one(project):
    commit(project, "derived.words = '100'", "derived.words = '110'")
    assert "no --threshold was given" in project.run("analyze", "--against", "before").out
    compare(project, "--threshold", "10")
    compare(project, "--threshold", "9.9", status=1)
    compare(project, "--threshold", "shared=10", "--threshold", "0")


@pytest.mark.parametrize(
    ("before", "after", "pairs"),
    [
        ((8, 16), (32, 8, 16), {("k_words32", "k_words8")}),  # the runtime prefers a new one
        ((8, 16), (16, 8), {("k_words16", "k_words8")}),
        ((8, 16), (16,), {("k_words16", "k_words8")}),  # it falls back
        ((8, 16), (32, 64), {("k_words32", "k_words8"), ("k_words64", "k_words16")}),
        ((8, 16), (8, 16, 32), set()),
    ],
)
def test_a_variant_is_compared_with_the_one_that_it_replaces(project, before, after, pairs):
    commit(project, tiles(*before), tiles(*after))
    assert changes(compare(project, "--threshold", "shared=0", status=int(bool(pairs))), "shared").keys() == pairs


@pytest.mark.slow
def test_names_leave_out_what_other_kernels_lost(project):
    project.kernel(name="other")
    commit(project, tiles(8), tiles(8))
    (project / "templates/other.toml").unlink()
    project.kernel(name="third", glsl=shader("dst[0] = 3u;"))
    assert compare(project, "k")["lost"] == []
    assert compare(project)["lost"] == ["other"]


@pytest.mark.slow
def test_what_cannot_be_compared_does_not_pass(project):
    commit(project, tiles(8), tiles(2**20, 8).replace('["words"]', "[]"))
    assert compare(project, "--threshold", "occupancy=10", status=1)["problems"] == [
        "there is a threshold for occupancy, which this driver does not report"
    ]
    commit(project, "axes.n = [1, 2]\nderived.words = '8'", "axes.n = [1, 2]\nderived.words = '8 if n == 1 else 2**20'")
    out = project.run("analyze", "--against", "before", "--threshold", "size=10", status=1).out
    assert "FAILED k_n2" in out and "no longer runs on this device" in out
    project.kernel(name="new")
    assert "nothing was compared" in project.run("analyze", "new", "--against", "before", status=1).err


@pytest.mark.parametrize("command", ["analyze", "bench"])
@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--threshold 5", 2, "goes with --against"),
        ("--against x --threshold speed=5", 2, "no measure 'speed'"),
        ("--against x --threshold nan", 2, "must be a percentage"),
        ("--against build/", 1, "the folder that this command rebuilds"),
        ("--against nowhere", 1, "no manifest"),
    ],
)
def test_wrong_flags_build_nothing(project, command, flags, status, message):
    project.kernel()
    assert message in project.run(command, *flags.split(), status=status).err
    assert not (project / "build").exists()


@pytest.mark.slow
def test_bench_fails_only_the_variant_that_got_slower(project):
    """The work differs ten-thousandfold, so the result does not depend on the machine's load."""
    axis = 'axes.kind = ["slower", "same", "faster"]\nderived.rounds = '
    before, after = (f'\'{{"slower": {a}, "same": 9, "faster": {b}}}[kind]\'' for a, b in ((1, 50000), (50000, 1)))
    commit(project, axis + before, axis + after, LOOP, LOOP_CASES)
    ran = project.run("bench", "--against", "before", "--threshold", "100", "--json", status=1)
    assert [line.split(":")[1] for line in ran.err.splitlines() if line.startswith("error")] == [" k_slower"]
    times = changes(json.loads(ran.out)["comparison"], "time")
    assert {name: now > then for (name, _), (then, now) in times.items()} == {"k_slower": True, "k_faster": False}
    compare(project, "k_same", "--threshold", "0", command="bench")


@pytest.mark.parametrize(
    ("after", "is_past", "is_noise"),
    [
        ([115, 116, 117, 118, 119], True, False),
        ([100, 101, 102, 103, 900], False, False),
        ([60, 100, 150, 160, 170], True, True),
        ([60, 100] + [200] * 18, True, False),
    ],
)
def test_a_time_must_pass_its_threshold_by_more_than_it_varies(after, is_past, is_noise):
    change = time_change([100, 101, 102, 103, 104] * (len(after) // 5), after, "shape", {"time": 10})
    assert (change.limit_passed({"time": 10}) == 10, change.is_noise) == (is_past, is_noise)


@pytest.mark.slow
def test_a_new_preference_is_compared_on_the_shapes_of_its_class(project):
    cases = "for c in ('small', 'large'):\n    " + LOOP_CASES.replace('"long", 32', "c, 32, shape_class=c")
    toml = 'tunable = ["rounds"]\naxes.rounds = [1, 2]\n'
    commit(project, toml, toml + "prefer.large.rounds = [2]", LOOP, cases)
    found = compare(project, command="bench")["variants"]
    assert [(v["name"], v["was"], c["shape"]) for v in found for c in v["changes"]] == [
        ("k_rounds2", "k_rounds1", "large")
    ]


@pytest.mark.parametrize(
    ("cases", "gap"),
    [
        ('variant.axes["extra"]\n' + LOOP_CASES, "cannot run today's cases"),
        (LOOP_CASES.replace('"long"', "variant.name"), "no shape in common"),
    ],
)
@pytest.mark.slow
def test_bench_says_why_it_could_not_compare(project, cases, gap):
    commit(project, "axes.rounds = [1]", "axes.rounds = [2]\naxes.extra = [1]", LOOP, cases)
    (compared,) = compare(project, "--threshold", "50", command="bench", status=1)["variants"]
    assert gap in compared["gap"]


@pytest.mark.slow
def test_reports_say_what_the_exit_status_says(project):
    commit(project, "axes.n = [1, 2]\nderived.words = '8'", "axes.n = [1, 2]\nderived.words = '8 * n'")
    flags = "--against", "before", "--threshold", "10", "--junit", "own.xml"
    project.write({"analyze.json": project.run("analyze", *flags, "--json", status=1).out.encode("utf-16")})
    project.run("report", "analyze.json", "--junit", "merged.xml", "--html", "page.html")
    assert (project / "own.xml").read_bytes() == (project / "merged.xml").read_bytes()
    tests = ElementTree.parse("merged.xml").iter("testcase")
    message = "shared: 32 to 64 bytes (+100.0%), past the threshold of 10%"
    assert {test.get("name"): [f.get("message") for f in test.iter("failure")] for test in tests} == {
        "k_n1": [],
        "k_n2": [message],
    }
    assert message in (page := (project / "page.html").read_text()) and ">Failed<" in page
    project.write({"bench.json": project.run("bench", "--against", "before", "--json", status=1).out})
    project.run("report", "bench.json", "--junit", "merged.xml")
    assert "nothing was timed" in ElementTree.parse("merged.xml").find("*/*/failure").get("message")
