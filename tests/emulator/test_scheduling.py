"""Invocations that wait for one another, and dispatches that several threads share."""

import numpy as np
import pytest
from single import Dispatch, checked, compiled

from shadergen.emulator import _running

ACQUIRE = "gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquire"
RELEASE = "gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsRelease"


def run(body, groups, **options):
    text = f"""#version 450
    #extension GL_KHR_memory_scope_semantics : require
    layout(local_size_x = 64) in;
    layout(binding = 0) coherent buffer Data {{ uint data[]; }};
    shared uint tile[64];
    void main() {{ uint i = gl_GlobalInvocationID.x, me = gl_LocalInvocationIndex; {body} }}"""
    (data,), report = checked(Dispatch(compiled(text), [np.zeros(64 * groups, np.uint32)], (groups, 1, 1)), **options)
    return data, report


def hand_over(reader, writer):
    return f"""if (i == {reader}u) {{ while (atomicLoad(data[0], {ACQUIRE}) == 0u) {{}} data[2] = data[1]; }}
        if (i == {writer}u) {{ data[1] = 7u; atomicStore(data[0], 1u, {RELEASE}); }} barrier();"""


@pytest.mark.parametrize("writer", [40, 64 * 9 + 3], ids=["subgroup", "workgroup"])
def test_waiting_for_one_that_is_scheduled_later_is_no_endless_loop(writer):
    data, report = run(hand_over(0, writer), 10)
    assert (data[2], report.findings) == (7, [])


def test_waiting_within_a_subgroup_ends_with_a_warning():
    data, report = run(hand_over(0, 1), 1)
    assert data[2] == 7
    assert [(finding.severity, finding.cause) for finding in report.findings] == [("warning", "waits_in_subgroup")]


def test_waiting_for_nobody_is_endless():
    report = run(hand_over(0, 9999), 3, steps=300_000)[1]
    assert ([finding.kind for finding in report.findings], report.finished) == (["endless"], False)


@pytest.mark.parametrize(
    ("body", "kinds", "is_shared"),
    [
        ("data[i] += i;", [], True),
        ("data[i] += 1u; if (i > 3000u) data[i] += data[i + 99999u];", ["out_of_bounds"], True),
        ("tile[me] = i; if (i > 2000u) data[i] += tile[me ^ 1u];", ["race"], True),
        ("data[i] += i % 1000u == 999u ? tile[me] : 1u;", ["undefined"], True),
        ("data[i] += 1u; if (i == 9000u) data[70] += 5u;", ["race", "race"], False),
        ("data[i] += 1u; while (i == 7000u && tile.length() > 0) data[i] |= 1u;", ["endless"], False),
    ],
)
def test_threads_change_no_result_and_no_finding(monkeypatch, body, kinds, is_shared):
    outcomes, share = [], _running.Run._share
    monkeypatch.setattr(_running, "_WORTH_SHARING", 1)
    monkeypatch.setattr(_running.Run, "_share", lambda *given: outcomes.append(share(*given)) or outcomes[-1])
    (alone, expected), (together, found) = (run(body, 200, threads=threads, steps=50_000) for threads in (1, 3))
    assert outcomes == [is_shared]
    assert [finding.kind for finding in found.findings] == kinds
    assert found._replace(helper_seconds=0) == expected
    np.testing.assert_array_equal(together, alone)
