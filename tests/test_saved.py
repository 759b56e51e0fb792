"""A dispatch that `shadergen run` saved is replayed as the host made it, or else named."""

import ctypes.util
import json
import shutil
import sys

import numpy as np
import pytest
from projects import shader

from shadergen import ShadergenError
from shadergen.emulator import Dispatch, Resource, Robust, Storage
from shadergen.manifest import Interface
from shadergen.saved import SavedDispatch, encode_saved, read_saved

HEAD = "#version 450\n#extension GL_EXT_buffer_reference : require\nlayout(local_size_x = 4) in;\n#define i gl_LocalInvocationIndex\n"
PAIR = "layout(binding = 0) readonly buffer S { uint src[]; }; layout(binding = 1) buffer D { uint dst[]; };\n"
KERNELS = {
    "aliased": PAIR + "void main() { dst[i] = src[i ^ 1u]; }",
    "unwritten": PAIR + "void main() { dst[i] = src[i]; }",
    "chained": """layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
        layout(binding = 0) readonly buffer T { Words table[]; }; void main() { table[0].at[i + 1u] = i; }""",
}
HOST = """
import numpy as np
from shadergen.runtime import load
lib = load("build", 0)
a, b = lib.device.array(np.arange(4, dtype="u4")), lib.device.empty(4, "u4")
lib.kernel("aliased")(4, src=a, dst=a)
lib.kernel("unwritten")(4, src=b, dst=a)
lib.kernel("chained")(4, table=np.array([a.address], "u8"))
"""


def saved_file(size=4):
    resource = Resource("dst", Storage(np.arange(size, dtype="u1")), itemsize=4)
    return encode_saved(SavedDispatch(Dispatch(b"", (1, 1, 1), {(0, 0): [resource]}), 32, Robust()), "k")


@pytest.mark.skipif(not (shutil.which("cc") and ctypes.util.find_library("vulkan")), reason="needs `shadergen run`")
@pytest.mark.slow
def test_a_replay_keeps_aliases_unwritten_memory_and_addresses_in_buffers(project):
    for name, text in KERNELS.items():
        project.kernel(glsl=HEAD + text, name=name)
    flags = "--as", "nvidia", "--save", "--json"
    ran = json.loads(project.run("run", *flags, "--", sys.executable, "-c", HOST, status=1).out)
    replayed = project.json("verify", "--emulate", status=1)
    found = [
        {v["name"]: {f["kind"] for f in v["findings"]} for v in r["variants"] if v["findings"]} for r in (ran, replayed)
    ]
    assert found == [{"aliased": {"race"}, "unwritten": {"undefined"}, "chained": {"out_of_bounds"}}] * 2
    project.edit("templates/aliased.comp.j2", "i ^ 1u", "i")
    project.edit("templates/chained.comp.j2", "i + 1u", "i")
    assert "2 checked" in project.run("verify", "aliased", "chained", "--strict").out


def test_a_replay_with_aliases_runs_on_the_device_too(project, device):
    whole = Storage(np.arange(256, dtype="u4").view("u1"))
    bindings = {
        (0, 0): [Resource("src", whole, 0, 1024, itemsize=4)],
        (0, 1): [Resource("dst", whole, 512, 16, itemsize=4)],
    }
    width = device._context.target.subgroups.size
    project.kernel(glsl=HEAD + PAIR + "void main() { dst[i] = src[128u + i] + src[i]; }")
    saved = SavedDispatch(Dispatch(b"", (1, 1, 1), bindings), width, Robust())
    project.write({"templates/k.saved/k-1.npz": encode_saved(saved, "k")})
    (variant,) = project.json("verify")["variants"]
    assert [(run["mode"], run["status"]) for run in variant["runs"]] == [("native", "checked"), ("emulated", "checked")]


def test_a_dispatch_that_no_variant_replays_fails_the_command(project):
    project.kernel("axes.X = [1, 2]", cases='yield Case("c", 1, expected={"dst": np.ones(1, "u4")})')
    project.write({"templates/k.saved/k_x2-0.npz": saved_file()})
    assert "3 cases run" in project.run("verify", "--emulate").out
    project.run("verify", "--emulate", "k_x1", "--out", "part")
    project.write({"templates/k.saved/k-0.npz": saved_file(), "templates/old.saved/old-0.npz": saved_file()})
    first, second = project.json("verify", "--emulate", status=1)["problems"]
    assert first.startswith("templates/k.saved/k-0.npz: ") and first.endswith("k_x1, k_x2")
    assert "there is no kernel old" in second


def test_a_damaged_dispatch_is_named_and_the_other_cases_still_run(project):
    project.kernel(glsl=shader("dst[1] = 1u;"), cases='yield Case("c", 1, outputs={"dst": np.ones(1, "u4")})')
    project.write({"templates/k.saved/k-0.npz": saved_file()[:-40]})
    out = project.run("verify", "--emulate", status=1).out
    assert "templates/k.saved/k-0.npz: error: not a saved dispatch" in out and "writes dst[1]" in out


def test_no_damage_gives_anything_but_an_error_of_ours(tmp_path):
    data, path, refused = saved_file(), tmp_path / "k.npz", 0
    for at in range(0, len(data), 3):
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :])
        try:
            (resource,) = read_saved(path, Interface("comp", "main")).dispatch.resources()
            assert resource.data.tolist() == [0, 1, 2, 3]
        except ShadergenError:
            refused += 1
    assert refused > 100
