"""Whatever stops `verify`, what it found is reported; and every report agrees with the exit status."""

import json
import os
import signal
from xml.etree import ElementTree

import numpy as np
import pytest
from projects import shader, wait_for

from shadergen.verify import Expect
from shadergen.verify.comparing._compare import compare

GLSL = shader(
    "if (n == 1u) dst[9] = 1u;\nif (n == 3u) dst[8] = 1u;\ndst[0] = n;", "layout(push_constant) uniform P { uint n; };"
)
# The cases file runs in the worker, so it can make the emulator misbehave on the case n=2, on a machine of any speed.
CASES = """
    import os, time
    from shadergen.verify.executing import _emulated
    real = vars(_emulated).setdefault("real", _emulated.emulate)
    def emulate(dispatch, options):
        if dispatch.push[0] == 2 and options.steps > 100_000:  # not the unoptimised probe
            MISHAP
        return real(dispatch, options)
    _emulated.emulate = emulate
    for n in NUMBERS:
        yield Case(f"n={n}", 1, {"n": n}, {"dst": np.array([n], "u4")})
"""


def kernel(project, mishap, numbers, name="k", glsl=GLSL):
    project.kernel("", glsl, CASES.replace("MISHAP", mishap).replace("NUMBERS", repr(numbers)), name)


def junit_failures(project):
    return [failure.get("message") for failure in ElementTree.parse(project / "out.xml").iter("failure")]


@pytest.mark.slow
def test_a_timeout_keeps_the_findings_of_earlier_and_later_cases_and_is_counted_apart(project):
    kernel(project, "time.sleep(99)", [1, 2, 3], "faulty")
    kernel(project, "time.sleep(99)", [0, 2], "sound")
    result = project.json("verify", "-j2", "--timeout", "4", "--strict", "--junit", "out.xml", status=1)
    faulty, sound = result["variants"]
    assert [(f["kind"], f["line"], f["case"]) for f in faulty["findings"]] == [
        ("out_of_bounds", 5, "n=1"),
        ("out_of_bounds", 6, "n=3"),
    ]
    assert (sound["status"], len(junit_failures(project))) == ("unfinished", 2)
    out = project.run("verify", "sound", "--timeout", "4").out
    assert "case 'n=2': the emulator did not finish in 4 s" in out
    assert "0 passed, 0 failed, 1 unfinished" in out


@pytest.mark.parametrize(("mishap", "told"), [("1 / 0", "ZeroDivisionError"), ("os.abort()", "crashed (Aborted)")])
def test_a_crash_of_ours_fails_its_variant_by_name_and_keeps_its_findings(project, mishap, told):
    kernel(project, mishap, [1, 2])
    kernel(project, mishap, [0], "other")
    out = project.run("verify", "--emulate", "-j1", status=1).out
    assert "k.comp.j2:5: error: out of bounds" in out
    assert "FAILED k (emulated, width 32)\n  case 'n=2': " in out and told in out
    assert "1 passed (1 emulated), 1 failed" in out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_prints_and_writes_what_was_found(project, number):
    kernel(project, "open('waiting', 'w'); time.sleep(99)", [1, 2])
    kernel(project, "pass", [0], "later")
    process = project.spawn(
        "verify",
        "--emulate",
        "-j1",
        "--junit",
        "out.xml",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_for((project / "waiting").exists)
    assert len(junit_failures(project)) == 1  # even a kill would leave no earlier report
    os.kill(process.pid, number)
    out, err = process.communicate()
    assert "k.comp.j2:5: error: out of bounds" in out and "1 failed, 1 unfinished" in out
    assert (process.returncode, "interrupted" in err, len(junit_failures(project))) == (130, True, 2)


def test_every_report_agrees_with_the_exit_status(project):
    def verdicts(*flags, status):
        document = project.json(
            "verify", "--emulate", "--junit", "out.xml", "--html", "out.html", *flags, status=status
        )
        reported = [
            document.get("passed"),
            not junit_failures(project),
            ">Passed<" in (project / "out.html").read_text(),
        ]
        if "error" not in document:
            project.write({"result.json": json.dumps(document)})
            project.run("report", "result.json", "--junit", "out.xml")
        return {*map(bool, reported), not junit_failures(project)}

    kernel(project, "pass", [0])
    project.kernel(name="bare")
    assert verdicts("--strict", status=1) == verdicts("bare", status=1) == {False}
    assert verdicts(status=0) == {True}
    project.run("verify", "--emulate", "--junit", "out.xml", "--html", "templates", status=1)  # which is a folder
    assert junit_failures(project)
    project.kernel(glsl=shader("nothing;"), name="bare")
    assert verdicts(status=1) == {False}
    assert "undeclared identifier" in junit_failures(project)[0]


def test_an_allow_hides_nothing_else_and_one_that_matches_nothing_is_mentioned(project):
    allow = '[[allow]]\nkind = "{}"\nreason = "accepted"\n'.format
    body = "uint forgotten, i = gl_LocalInvocationIndex; dst[i] = 1u;\nif (i == 1u) dst[1] = forgotten;"
    cases = 'yield Case("c", 4, outputs={"dst": (3, "u4")})'
    project.kernel(allow("out_of_bounds") + allow("race"), shader(body, local_size=4), cases)
    out = project.run("verify", "--emulate", status=1).out
    assert "never written (forgotten) [undefined]" in out and "1 error, 1 silenced" in out
    assert [line for line in out.splitlines() if "[[allow]]" in line] == [
        "note: the [[allow]] for race matched nothing in this run; its reason: accepted"
    ]
    assert "[[allow]]" not in project.run("verify", "--emulate", "--case", "c", status=1).out


@pytest.mark.slow
def test_against_with_strict_needs_something_to_compare(project):
    def status_with(toml, value):
        project.kernel(toml, shader(f"dst[0] = {value}u;"), 'yield Case("c", 1, outputs={"dst": (1, "u4")})')
        return project.spawn("verify", "--emulate", "--strict", "--against", "before", "-j1").wait()

    project.kernel("axes.A = [1]")
    project.run("build", "--out", "before")
    assert status_with("axes.B = [1]", 1) == 0  # renamed, but the same module
    assert status_with("axes.A = [1, 2]", "{{ A }}") == 0  # only gained
    assert status_with("axes.B = [1]", 2) == 1


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_default_bounds_follow_the_size_of_the_reference(dtype):
    def passes(got, want):
        return compare("x", np.asarray(got, dtype), Expect(want)).problem is None

    small = np.linspace(1, 2, 9) * {"f2": 1e-5, "f4": 1e-7, "f8": 1e-14}[dtype]
    assert [passes(small * factor, small) for factor in (1, 0, 1.1)] == [True, False, False]
    assert not passes([np.inf, 0], [np.inf, small[0]])
    assert passes([1, small[0]], [1.0, 0.0]) and passes(small, 0 * small)  # what is left of terms that cancel
