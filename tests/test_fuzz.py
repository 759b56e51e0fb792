"""The readers may raise only our errors, whatever they are given."""

import contextlib
import json
import random

import numpy as np
from profiles import PROFILE
from single import compiled
from test_reflection import ZOO

from shadergen import ShadergenError, manifest
from shadergen.spirv._reflect import reflect
from shadergen.targets._fit import unmet_requirements
from shadergen.targets._profile import read_profile
from shadergen.targets._select import requests, select
from shadergen.targets._tuned import read_winners

JUNK = [None, True, -1, 0, 2**40, 1.5, "", "../x", "x", [], [[]], [1, "a"], {}, {"a": {}}]


def mutations(document, count):
    """The JSON text with one value replaced or removed, or cut short."""
    rng, text = random.Random(0), json.dumps(document)
    for _ in range(count):
        root = holder = json.loads(text)
        while True:
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85):
                break
            holder = holder[key]
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = rng.choice(JUNK)
        yield json.dumps(root).encode()
    yield from (text[:100].encode(), b"", b"\xff\xfe{", b"[" * 100_000, b"null")


def outcomes(function, inputs):
    """Whether each input was accepted; both must happen for the test to mean anything."""
    seen = set()
    for item in inputs:
        accepted = False
        with contextlib.suppress(ShadergenError):
            function(item)
            accepted = True
        seen.add(accepted)
    return seen


def test_the_spirv_reader():
    rng, words = random.Random(0), np.frombuffer(compiled(ZOO, False).spirv, np.uint32)

    def damaged():
        copy = words.copy()
        for _ in range(rng.randint(1, 3)):
            copy[rng.randrange(copy.size)] = rng.choice(
                [0, 1, rng.randrange(200), rng.randrange(2**32), rng.choice(words)]
            )
        return copy.tobytes()[: rng.choice([None, None, None, rng.randrange(copy.nbytes)])]

    assert outcomes(lambda data: reflect(data, data).specialize({}), (damaged() for _ in range(1500))) == {True, False}


def test_a_module_that_ends_in_a_shortened_instruction():
    words = np.frombuffer(compiled(ZOO, False).spirv, np.uint32).tolist()

    def shortened():
        """The first instruction of each opcode, at each length below its own."""
        at, seen = 5, set()
        while at < len(words):
            length, opcode = divmod(words[at], 0x10000)
            for kept in range(1, length) if opcode not in seen else ():
                yield np.array([*words[:at], kept << 16 | opcode, *words[at + 1 : at + kept]], np.uint32).tobytes()
            seen.add(opcode)
            at += length

    assert False in outcomes(lambda data: reflect(data, data), shortened())


def test_the_manifest_reader_and_selection(scale):
    scale.run("build")
    path, target = scale / "build/manifest.json", read_profile("nvidia")

    def use(data):
        path.write_bytes(data)
        found = manifest.read(path)
        for group in requests(found, found.variants).values():
            select(found, group, {}, target)

    assert outcomes(use, mutations(json.loads(path.read_text()), 1500)) == {True, False}


def test_the_profile_reader(scale):
    scale.run("build")
    path, built = scale / "profile.json", scale.manifest()

    def use(data):
        path.write_bytes(data)
        unmet_requirements(built, built.variants[0], read_profile(str(path)))

    assert outcomes(use, mutations(PROFILE, 1500)) == {True, False}


def test_the_tuning_reader(tmp_path):
    winner = dict.fromkeys(["device", "driver", "kernel", "request", "shape_class", "variant", "fingerprint"], "x")

    def use(data):
        (tmp_path / "tuning.json").write_bytes(data)
        read_winners(tmp_path / "tuning.json")

    assert outcomes(use, mutations({"format": 1, "winners": [winner | {"microseconds": 1.0}]}, 200)) == {True, False}
