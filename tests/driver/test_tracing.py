"""Findings of `shadergen run` that can be told apart and traced, with a project or with none."""

import pytest
from bare_device import compiled
from projects import glslc

DATA = "layout(binding = 0) buffer D { uint d[]; };\n"
EACH_MODULE = """
h = Bare()
for name in sys.argv[1:]:
    h.bind(open(name, "rb").read(), h.buffer()[0])
    h.dispatch()
h.finish()
"""


def test_faults_in_different_shaders_are_different_findings_and_show_their_instructions(project, hosted):
    project.write({f"{n}.spv": compiled(DATA + f"void main() {{ d[0] = d[{n}]; }}", "-O") for n in (20, 900)})
    out = project.run("run", "--as", "nvidia", "--", *hosted(EACH_MODULE), "20.spv", "900.spv", "20.spv", status=1).out
    assert (out.count("out of bounds"), out.count(" = OpLoad %"), "None" in out, "also in" in out) == (
        2,
        2,
        False,
        False,
    )
    assert "host.py 20.spv 900.spv 20.spv\n" in out


def test_a_module_shows_the_source_that_it_embeds_or_else_says_where_it_was(project, hosted, run):
    project.write({"gone.comp": f"#version 450\n{DATA}void main() {{\n    d[0] = d[20];\n}}\n"})
    with_text = glslc("-g", "gone.comp")
    (project / "gone.comp").unlink()
    project.write({"text.spv": with_text, "lines.spv": with_text.replace(b"#version 450", b"#line 1 //50")})
    first, second = run([*hosted(EACH_MODULE), "text.spv", "lines.spv"], status=1)["findings"]
    assert (first["file"], first["line"], first["source"], first["instruction"]) == (
        "gone.comp",
        4,
        "    d[0] = d[20];",
        None,
    )
    assert (second["line"], second["source"], "OpLoad" in second["instruction"]) == (4, None, True)


def test_debug_names_and_labels_are_quoted(hosted, run):
    command = hosted(f"""
        h = Bare(instance_extensions=["VK_EXT_debug_utils"])
        data, _ = h.buffer()
        pipeline = h.bind(compiled({DATA!r} + "void main() {{ d[20] = 1u; }}", "-O"), data)
        for type, handle, name in ((19, pipeline, "my\\x1b pipeline"), (9, data, "weights")):
            h.SetDebugUtilsObjectNameEXT(h.device, h.new("DebugUtilsObjectNameInfoEXT", objectType=type, objectHandle=int(h.ffi.cast("uintptr_t", handle)), pObjectName=h.names([name])[0]))
        for label in ("over", "layer 3", "attention"):
            h.CmdBeginDebugUtilsLabelEXT(h.c, h.new("DebugUtilsLabelEXT", pLabelName=h.names([label])[0]))
            if label == "over":
                h.CmdEndDebugUtilsLabelEXT(h.c)
        h.dispatch()
        h.finish()
    """)
    (found,) = run(command, status=1)["findings"]
    assert (found["pipeline"][:20], found["labels"]) == ("my pipeline (module_", ["layer 3", "attention"])
    assert found["message"].endswith("the host calls member0 'weights'")


@pytest.mark.parametrize("flags", [["-O"], ["-g"]])
def test_a_fault_goes_by_the_alias_and_the_push_member_that_its_instruction_uses(project, hosted, run, flags):
    glsl = """#version 450
        #extension GL_EXT_buffer_reference : require
        layout(binding = 0) buffer A { uint single[]; };
        layout(binding = 0) buffer B { uvec4 packed[]; };
        layout(buffer_reference) buffer R { uint v[]; };
        layout(push_constant) uniform P { R source; R target; };
        void put(R to, uint value) { to.v[30] = value; }
        void main() { put(target, source.v[0] + single[0] + packed[7].x); }
    """
    project.kernel('target = "vulkan1.2"', glsl, suffix="comp")
    project.write({"k.spv": glslc("--target-env=vulkan1.2", *flags, "templates/k.comp")})
    command = hosted("""
        h = Bare(chain=[("PhysicalDeviceBufferDeviceAddressFeatures", {"bufferDeviceAddress": True})])
        (data, _), (other, _) = h.buffer(), h.buffer()
        for source in (data, other):
            h.bind(open("k.spv", "rb").read(), data)
            h.push(0, h.address(source) >> 32, 0, h.address(data) >> 32)
            h.dispatch()
        h.finish()
    """)
    found = run(command, status=1)["findings"]
    assert [finding["names"] for finding in found] == [["target"], ["packed"]]
    assert found[1]["message"].endswith("reads packed[7][0], which has 4 elements")


def test_a_bad_module_is_a_finding_and_the_program_goes_on(project, hosted, run):
    good = compiled(DATA + "void main() { d[20] = 1u; }", "-O")
    project.write({"short.spv": good[:-4], "junk.spv": b"junk" * 9, "good.spv": good})
    report = run([*hosted(EACH_MODULE), "short.spv", "junk.spv", "good.spv"], "--save", status=1)
    assert sorted({(f["kind"], f["saved"][-3:]) for f in report["findings"]}) == [
        ("invalid", "spv"),
        ("out_of_bounds", "npz"),
    ]
    assert (sum(f["kind"] == "invalid" for f in report["findings"]), report["exit_status"]) == (2, 0)
    assert not any("bug in shadergen" in problem for problem in report["problems"])


def test_with_no_project_a_saved_dispatch_keeps_its_module_and_replays(project, hosted):
    project.write({"k.spv": (spirv := compiled(DATA + "void main() { d[0] = d[20]; }", "-g"))})
    out = project.run("run", "--as", "nvidia", "--save", "--", *hosted(EACH_MODULE), "k.spv", status=1).out
    assert [path.read_bytes() for path in (project / "shadergen-saved").glob("*.spv")] == [spirv]
    replay = out.partition(": shadergen verify ")[2].splitlines()[0]
    assert "reads d[20], which has 16 elements" in project.run("verify", *replay.split(), "--emulate", status=1).out


@pytest.mark.slow
def test_several_profiles_and_widths_give_one_report(project, hosted, run):
    project.write(
        {
            "k.spv": compiled(
                "#extension GL_KHR_shader_subgroup_basic : require\n"
                + DATA
                + "void main() { d[256u / gl_SubgroupSize] = 1u; }"
            )
        }
    )
    command = [*hosted(EACH_MODULE), "k.spv"]
    report = run(command, "--as", "intel", "--as", "mali", "--width", "8", "--width", "32", status=1)
    assert (report["dispatches"], [f["devices"] for f in report["findings"]]) == (
        4,
        [["intel at width 8", "mali at width 16"]],
    )
    assert "has no subgroup size 8" in run(command, "--as", "nvidia", "--width", "8", status=1)["error"]


@pytest.mark.slow
def test_no_budget_ends_a_run_but_an_endless_loop_is_found(project, hosted, run):
    long = "uint x = d[1]; for (uint n = 0u; n < 4000000u; n++) x = x * 3u + n; d[0] = x;"
    project.write(
        {
            "long.spv": compiled(DATA + f"void main() {{ {long} }}", "-O"),
            "endless.spv": compiled(DATA + "void main() { uint x = 1u; while (x != d[1]) x += 2u; d[0] = x; }", "-O"),
        }
    )
    report = run([*hosted(EACH_MODULE), "endless.spv", "long.spv"], status=1)
    assert ([(f["kind"], f["dispatch"]) for f in report["findings"]], report["dispatches"], report["problems"]) == (
        [("endless", 1)],
        2,
        [],
    )


SIZED = (
    "#version 450\n#extension GL_KHR_shader_subgroup_basic : require\nlayout(local_size_x = 64) in;\nlayout(constant_id = 0) const uint N = 1;\n"
    + DATA
    + "void main() { if (gl_LocalInvocationIndex == 0u) d[0] = N + gl_SubgroupSize; }\n"
)
WITH_CONSTANT = 'h = Bare()\nh.bind(open(sys.argv[1], "rb").read(), h.buffer()[0], constants={0: int(sys.argv[2])})\nh.dispatch()\nh.finish()'


@pytest.mark.slow
def test_a_pipeline_is_a_variant_only_with_its_constants(project, hosted, run):
    project.kernel('output = "k.spv"\nconstants.N = [2, 4]', SIZED, suffix="comp")
    command = [*hosted(WITH_CONSTANT), "build/k.spv"]
    assert run([*command, "4"])["never_ran"] == ["k_n2"]
    out = project.run("run", "--as", "nvidia", "--list-never-ran", "--", *command, "3").out
    assert "the program never ran 2 variants:\n  k_n2\n  k_n4\n1 dispatch of 1 shader" in out


@pytest.mark.slow
def test_a_variant_that_runs_at_another_size_than_its_wave(project, hosted, run):
    project.kernel('output = "k.spv"\naxes.wave = [32]', SIZED, suffix="comp")
    report = run([*hosted(WITH_CONSTANT), "build/k.spv", "1"], "--as", "nvidia", status=1)
    (found,) = report["findings"]
    assert (found["kind"], found["devices"]) == ("interface", ["amd-rdna at width 64"])
    assert found["message"].startswith("the variant has wave = 32, but it runs at subgroup size 64")


@pytest.mark.slow
def test_a_copy_of_an_earlier_build_is_stale_and_a_strangers_module_is_not(project, hosted, run):
    project.kernel('output = "k.spv"', SIZED, suffix="comp")
    project.run("build")
    project.write(
        {"copy.spv": (project / "build/k.spv").read_bytes(), "other.spv": compiled(DATA + "void main() { d[0] = 1u; }")}
    )
    project.edit("templates/k.comp", "N +", "N *")
    (found,) = run([*hosted(EACH_MODULE), "copy.spv", "other.spv", "build/k.spv"], status=1)["findings"]
    assert (found["kind"], found["names"], "earlier build of k" in found["message"]) == ("interface", ["k"], True)


def test_an_allow_works_in_a_project_file_with_no_kernels(project, hosted):
    project.write({"k.spv": compiled(DATA + "void main() { d[0] = d[20]; }")})
    allows = (
        '[[allow]]\nkind = "out_of_bounds"\nname = "d"\nreason = "known"\n[[allow]]\nkind = "race"\nreason = "old"\n'
    )
    project.write({"shadergen.toml": allows})
    out = project.run("run", "--as", "nvidia", "--", *hosted(EACH_MODULE), "k.spv").out
    assert out.startswith("note: the [[allow]] for race matched nothing") and out.endswith("; 1 silenced\n")
