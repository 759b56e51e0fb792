"""Invocations that wait for one another, and dispatches that run on several threads or in batches."""

import numpy as np
import pytest
from single import Dispatch, checked, compiled

from shadergen.emulator import _running

ACQUIRE = "gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquire"
RELEASE = "gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsRelease"


def run(body, groups, size=64, **options):
    text = f"""#version 450
    #extension GL_KHR_memory_scope_semantics : require
    #extension GL_KHR_shader_subgroup_arithmetic : require
    layout(local_size_x = {size}) in;
    layout(binding = 0) coherent buffer Data {{ uint data[]; }};
    shared uint tile[64];
    void main() {{ uint i = gl_GlobalInvocationID.x, me = gl_LocalInvocationIndex; {body} }}"""
    grid = groups if isinstance(groups, tuple) else (groups, 1, 1)
    (data,), report = checked(Dispatch(compiled(text), [np.zeros(64 * np.prod(grid), np.uint32)], grid), **options)
    return data, report


@pytest.fixture
def outcomes(monkeypatch):
    """For each attempt at a shortcut, whether it held."""
    found, share = [], _running.Run._share
    monkeypatch.setattr(_running.Run, "_share", lambda *given: found.append(share(*given)) or found[-1])
    return found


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


@pytest.mark.parametrize("lanes", [64, 1])
def test_loops_that_poll_but_end_by_counting_are_not_taken_to_wait(lanes):
    """Together they take more steps than one workgroup may."""
    loop = "for (uint n = 0u; n < 1000u && data[0] == 0u; ++n) sum += n;"
    data, report = run(
        f"uint sum = 0u; if (me < {lanes}u) {loop} if (i > 0u) data[i] = subgroupMax(sum);", 100, steps=300_000
    )
    assert (data[65], report.findings) == (499_500, [])


def test_workgroups_that_meet_again_and_again_do_not_wait_within_a_subgroup():
    meet = "atomicAdd(data[0], 1u); while (atomicOr(data[0], 0u) < 4u * n) {}"
    data, report = run(f"for (uint n = 1u; n <= 300u; ++n) {{ if (me == 0u) {{ {meet} }} barrier(); }}", 4)
    assert (data[0], report.findings) == (1200, [])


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
def test_threads_change_no_result_and_no_finding(monkeypatch, outcomes, body, kinds, is_shared):
    monkeypatch.setattr(_running, "_WORTH_SHARING", 1)
    monkeypatch.setattr(_running, "_BATCH_LANES", 1)
    (alone, expected), (together, found) = (run(body, 200, threads=threads, steps=50_000) for threads in (1, 3))
    assert outcomes == [is_shared]
    assert [finding.kind for finding in found.findings] == kinds
    assert found._replace(helper_seconds=0, visits=None) == expected._replace(visits=None)
    assert found.visits.counts() == expected.visits.counts()
    np.testing.assert_array_equal(together, alone)


OWN_INDEX = "uvec3 id = gl_WorkGroupID; uint group = id.x + 5u * (id.y + 3u * id.z); i = 64u * group + me;"


@pytest.mark.parametrize(("size", "threads"), [(20, 1), (64, 3)])
@pytest.mark.parametrize(
    ("body", "kinds", "is_batched"),
    [
        ("data[i] += subgroupInclusiveAdd(i) + id.x * 1000u + id.y * id.z;", [], [True]),
        ("if (group % 3u == 1u) return; for (uint n = 0u; n < group; ++n) data[i] += subgroupAdd(n);", [], [True]),
        ("data[i] += 1u; if (i == 64u * 50u + 3u) data[i - 64u] += 5u;", ["race", "race"], [False]),
        ("data[i] += 1u; if (group == 104u) data[i] += data[i + 64u];", ["out_of_bounds"], [False]),
        ("data[i] += 1u; barrier(); if (i == 64u * 50u) data[i - 64u] += 5u;", ["race", "race"], []),
        ("tile[me] = i; data[i] += tile[me];", [], []),
    ],
)
def test_batches_change_no_result_and_no_finding(monkeypatch, outcomes, size, threads, body, kinds, is_batched):
    monkeypatch.setattr(_running, "_WORTH_SHARING", 1 if is_batched == [True] else 10**12)
    batched, found = run(OWN_INDEX + body, (5, 3, 7), size, threads=threads)
    monkeypatch.setattr(_running, "_BATCH_LANES", 1)
    alone, expected = run(OWN_INDEX + body, (5, 3, 7), size, threads=1)
    assert outcomes == is_batched
    assert [finding.kind for finding in found.findings] == kinds
    assert found.findings == expected.findings
    np.testing.assert_array_equal(batched, alone)


def test_a_batch_that_is_undone_leaves_nothing_in_a_buffer_that_is_only_written(outcomes):
    text = """#version 450
    layout(local_size_x = 64) in;
    layout(binding = 0) buffer Done { uint done[]; };
    layout(binding = 1) buffer Early { uint early[]; };
    void main() { uint i = gl_GlobalInvocationID.x; if (i >= 640u && done[i - 64u] == 0u) early[i] = 1u; done[i] = 1u; }"""
    (_, early), _ = checked(Dispatch(compiled(text), [np.zeros(4096, np.uint32)] * 2, (64, 1, 1)), threads=1)
    assert outcomes == [False]
    assert not early.any()
