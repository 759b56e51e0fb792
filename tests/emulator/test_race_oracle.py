"""The emulator finds a race in a random program if and only if the specification's definitions do.

SHADERGEN_RACE_BATCHES=100 tries more programs.
"""

import os
import struct
from collections import Counter
from itertools import count

import numpy as np
import pytest
import single
from racing_programs import EVERYONE, WIDTH, WORDS, WORKGROUPS, Program, shader

BATCHES = int(os.environ.get("SHADERGEN_RACE_BATCHES", "4"))
BATCH_SIZE = 30  # programs in a module


def judged_programs(batch, vulkan_model, atomics):
    """Programs with their races. Half have none, and in the others no flaw is much more common than the rest."""
    racy, clean, flaws, half = [], [], Counter(), BATCH_SIZE // 2
    seeds = count(batch * 10_000)
    while len(racy) < half or len(clean) < half:
        program = Program(next(seeds), vulkan_model, atomics)
        wants_racy = program.flaw and len(racy) < half and flaws[program.flaw] < (2 if atomics else 4)
        wants_clean = len(clean) < half and len(program.steps) > 2
        races = program.races() if wants_racy or wants_clean else None
        if races and wants_racy:
            racy.append((program, races))
            flaws[program.flaw] += 1
        elif races == [] and wants_clean:
            clean.append((program, races))
    return racy + clean


def described(access):
    return (
        f"{'atomic ' * access.atomic}{'write' if access.writes else 'read'} of {access.location} by {access.invocation}"
    )


@pytest.mark.parametrize("batch", range(BATCHES))
@pytest.mark.parametrize("atomics", [False, True], ids=["barriers", "atomics"])
@pytest.mark.parametrize("vulkan_model", [False, True], ids=["glsl450", "vulkan"])
def test_the_emulator_finds_the_races_that_the_memory_model_defines(vulkan_model, atomics, batch):
    judged = judged_programs(batch, vulkan_model, atomics)
    built = single.compiled(shader([program for program, _ in judged]), optimize=False)
    arrays, wrong = [np.zeros(WORDS, np.uint32), np.zeros(len(EVERYONE), np.uint32)], []
    for number, (program, races) in enumerate(judged):
        dispatch = single.Dispatch(built, arrays, (WORKGROUPS, 1, 1), struct.pack("i", number))
        findings = single.checked(dispatch, WIDTH, steps=20_000)[1].findings
        if {finding.kind for finding in findings} != ({"race"} if races else set()):
            expected = " races with the ".join(map(described, races[0])) if races else "no race"
            found = [finding.message for finding in findings]
            wrong.append(
                f"seed {program.seed}, flaw: {program.flaw}\nexpected: {expected}\nfound: {found}\n{program.glsl()}"
            )
    if wrong:
        pytest.fail(f"{len(wrong)} of {len(judged)} differ; the shortest is {min(wrong, key=len)}", pytrace=False)
