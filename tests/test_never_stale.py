"""Edits that a build or a watcher could miss, and files that a build could lose."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from projects import COMMAND, ROOT, glslc, shader, tool, wait_for

from shadergen import ManifestError, toolchain
from shadergen.base.files import file_sha256
from shadergen.generate import _stamps, remember_modules
from shadergen.runtime import load
from shadergen.spirv import body_hash
from shadergen.targets import TUNING_FILE


def test_an_include_through_a_link_and_dots_follows_the_link(project):
    project.kernel(glsl=shader("dst[0] = VALUE;", '#include "link/../value.h"'), suffix="comp")
    project.write(
        {f"{name}/{file}": f"#define VALUE {n}u\n" for n, name in enumerate("ab") for file in ("value.h", "deep/x")}
    )
    link = project / "templates/link"

    def is_current():
        project.run("build")
        return project.modules()["k"] == glslc("-O", "--target-env=vulkan1.1", "templates/k.comp")

    link.symlink_to(project / "a/deep")
    assert is_current()
    link.unlink(), link.symlink_to(project / "b/deep")
    assert is_current()
    link.unlink()
    assert "link/../value.h" in project.run("build", status=1).err
    project.write({"templates/link/x": "", "templates/value.h": "#define VALUE 9u\n"})
    assert is_current()


@pytest.mark.parametrize("call", ['"$(dirname "$0")/inner"', "$INNER", 'sh -c \'exec "$(cat name)" "$@"\' -'])
def test_a_compiler_that_changes_behind_a_wrapper_compiles_again(project, monkeypatch, call):
    project.kernel(glsl=shader("dst[0] = VALUE;"), suffix="comp")
    project.write(
        {
            "wrapper": f'#!/bin/sh\necho called >> calls\nexec {call} "$@"\n'.replace(
                "cat name", f"cat {project / 'name'}"
            ),
            "name": str(project / "inner"),
        }
    )
    monkeypatch.setenv("INNER", str(project / "inner"))
    flags, modules = ["--glslc", "./wrapper", *["--no-cache"] * ("cat" in call)], []
    for value in (1, 2):
        project.write({"inner": f'#!/bin/sh\nexec {tool("glslc")} -DVALUE={value}u "$@"\n'})
        for name in ("wrapper", "inner"):
            (project / name).chmod(0o755)
        project.run("build", *flags)
        modules.append(project.modules()["k"])
    assert modules[0] != modules[1]
    assert project.json("build", *flags)["compiled"] == ("cat" in call)
    project.write({"templates/k.toml": "\n"})
    project.run("build", "--glslc", "./wrapper")
    assert project.modules()["k"] == modules[1]


def test_replaced_modules_are_remembered_though_one_was_deleted(project):
    project.kernel("axes.n = [1, 2, 3]", shader("dst[0] = {{ n }}u;"))
    project.run("build")
    modules = project.modules()
    (project / "build" / project.manifest().variants[1].spirv).unlink()
    project.kernel("axes.n = [1, 2, 3]", shader("dst[1] = {{ n }}u;"))
    project.run("build")
    assert remember_modules(project / "build", []) == {body_hash(modules[name]): name for name in ("k_n1", "k_n3")}


@pytest.fixture
def stamps(project, tmp_path):
    """Builds enough outputs for their hashes to be remembered, and gives the file that holds those."""
    project.kernel(f'name = "k{{{{ n }}}}"\noutput = "copies/{{{{ n }}}}.spv"\n[axes]\nn = {list(range(210))}')
    project.run("build")
    (project / "probe").touch()
    built = (project / "probe").stat().st_ctime_ns
    wait_for(lambda: (project / "probe").touch() or (project / "probe").stat().st_ctime_ns > built)
    project.kernel(name="other")  # a later build saves the hashes that were too new for the first
    project.run("build")
    [file] = (path for path in tmp_path.glob("cache/entries/??/*") if re.match(rb'\{"\d+ \d+ ', path.read_bytes()))
    return file


def test_an_output_altered_with_its_size_and_mtime_kept_is_written_again(project, stamps, monkeypatch):
    whole, read = project.tree(), []
    with monkeypatch.context() as patch:
        patch.setattr(_stamps, "file_sha256", lambda path: read.append(path) or file_sha256(path))
        project.run("build")
    assert not [path for path in read if "copies" in path]

    path = project / "build/copies/7.spv"
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b"oops")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_ino, path.stat().st_size) == (before.st_ino, before.st_size)
    project.run("build")
    assert project.tree() == whole


def test_damaged_stamps_are_harmless(project, stamps):
    whole, good = project.tree(), stamps.read_bytes()
    wrong_hashes = re.sub(rb'(\d":")[0-9a-f]{8}', rb"\g<1>00000000", good)
    for damaged in (b"", good[: len(good) // 2], b'{"\xff": ""}', b"[1]", wrong_hashes):
        stamps.write_bytes(damaged)
        assert project.json("build")["compiled"] == 0
        assert project.tree() == whole


def test_keep_going_passes_over_a_kernel_whose_constant_is_missing(project):
    project.kernel("[constants]\nQ = 1", name="bad")
    project.kernel(name="good")
    assert "no constant named Q" in project.run("build", "--keep-going", status=1).err
    assert list(project.modules()) == ["good"]


def test_a_bad_constant_of_the_project_is_reported_in_its_file(project):
    project.kernel(glsl=shader("dst[0] = N;", "layout(constant_id = 0) const uint N = 1u;"))
    for line in ("N = 7.5", "0 = 16"):
        project.write({"shadergen.toml": f"[constants]\n{line}"})
        assert "shadergen.toml:2: error" in project.run("build", status=1).err


@pytest.mark.parametrize("version", ["#version 450 /* a\n b */\n", "// a\r#version 450\r"])
def test_a_preamble_follows_the_whole_version_line(project, version):
    project.kernel('preamble = "#define N 1u"', shader("dst[0] = N;").replace("#version 450\n", version), suffix="comp")
    assert project.json("build")["compiled"] == 1


def test_a_removed_emit_template_is_forgotten_and_no_header_hides_the_systems(project):
    project.kernel()
    project.write({"names.txt.j2": "{% for v in variants %} \n{{ v.name }}\n{% endfor %}"})
    project.run("build", "--emit", "names.txt.j2", "--emit", "c", "--prefix", "string")
    assert ((project / "build/names.txt").read_text(), (project / "build/string.h").exists()) == ("k\n", False)
    (project / "names.txt.j2").unlink()
    project.run("build")
    assert [(project / f"build/{name}").exists() for name in ("names.txt", "shaders.h")] == [False, True]


def test_with_glslc_modules_are_validated_and_includes_may_have_a_byte_order_mark(project):
    project.kernel(glsl=shader("dst[0] = VALUE;", '#include "sub/a.h"'), suffix="comp")
    project.write({"templates/sub/a.h": '\ufeff#include "../b.h"\n', "templates/b.h": "\ufeff#define VALUE 1u\n"})
    project.run("build", "--glslc", tool("glslc")), project.run("build", "--out", "ours")
    assert project.modules() == project.modules("ours")
    invalid = "#extension GL_EXT_spirv_intrinsics : require\nspirv_instruction(id = 129) uint fadd(uint, uint);"
    project.kernel("optimize = false", shader("dst[0] = fadd(dst[1], 1u);", invalid), suffix="comp")
    assert "not valid SPIR-V" in project.run("build", "--glslc", tool("glslc"), status=1).err


@pytest.mark.parametrize("own_glslc", [False, True])
def test_a_branching_include_cycle_is_refused_at_once(project, own_glslc):
    project.kernel(glsl=shader(declarations='#include "a.h"'), suffix="comp")
    project.write(
        {"templates/a.h": '#include "b.h"\n#include "c.h"\n'} | {f"templates/{n}.h": '#include "a.h"\n' for n in "bc"}
    )
    err = project.run("build", *["--glslc", tool("glslc")] * own_glslc, status=1).err
    assert err.count("include cycle: a.h -> b.h -> a.h") == 1


def test_an_unreadable_folder_is_an_error(scale):
    (scale / "templates/locked").mkdir(mode=0)
    # Root reads anything, unless it gives up that capability.
    launcher = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.getuid() == 0)
    ran = subprocess.run([*launcher, *COMMAND, "build"], capture_output=True, text=True)
    assert (ran.returncode, "templates/locked: error: cannot read the folder" in ran.stderr) == (1, True), ran.stderr


def test_a_users_manifest_and_tuning_results_survive(scale):
    scale.write({"build/manifest.json": '{"name": "mine", "toolchain": "gcc"}', f"build/{TUNING_FILE}": "{}"})
    assert "will not replace it" in scale.run("build", status=1).err
    subprocess.run(["make", "-sf", ROOT / "Makefile", "clean"], check=True)
    assert list(scale.tree()) == [TUNING_FILE]


@pytest.mark.parametrize("character", "=;%'&")
def test_a_depfile_refuses_a_path_that_make_or_ninja_would_misread(project, monkeypatch, character):
    project.kernel(glsl=shader(declarations=f'#include "a{character}b.h"'), suffix="comp")
    project.write({f"templates/a{character}b.h": ""})
    assert f"would misread its {character!r}" in project.run("build", "--depfile", status=1).err
    project.kernel(suffix="comp")
    moved = shutil.copytree(project.path, project.path.with_name(f"above{character}"))
    monkeypatch.chdir(moved)
    project.run("build", "--depfile")
    assert "\n  templates/k.comp \\\n" in (moved / "build/manifest.d").read_text()
    assert "\n  . " in (moved / "build/manifest.d").read_text()  # where a project file may appear


def test_watching_sees_what_cases_import_and_a_shader_that_appears_elsewhere(project):
    project.kernel(
        'template = "../far/away/k.comp"',
        cases='from helper import WANT\nyield Case("a", 1, {}, {"dst": np.array([WANT])})',
    )
    project.write({"templates/helper.py": "WANT = 1"})
    log = project.path.parent / "log"
    with (
        log.open("w") as file,
        project.spawn("build", "--watch", "--verify", "-j1", stdout=file, stderr=file) as process,
    ):
        try:
            wait_for(lambda: "watching" in log.read_text())
            project.write({"far/away/k.comp": shader()})
            wait_for(lambda: "1 passed" in log.read_text())
            project.write({"templates/helper.py": "WANT = 22"})
            wait_for(lambda: "expected 22" in log.read_text())
        finally:
            process.kill()


def test_a_stopped_tuning_run_is_not_resumed_after_its_cases_helper_changes(project):
    cases = 'import time, helper\ntime.sleep(helper.WAIT * variant.axes["n"])\nyield Case("a", 1, {}, {"dst": np.array([1])})'
    project.kernel("[axes]\nn = [0, 1]", cases=cases)
    project.write({"templates/helper.py": "WAIT = 50"})
    process = project.spawn("tune")
    wait_for((project / "build/.shadergen/tune.json").exists)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    project.write({"templates/helper.py": "WAIT = 0"})
    assert project.json("tune")["resumed"] == 0


def test_optional_does_not_hide_an_error_of_the_shaders_own(project):
    project.kernel("optional = true", shader("dst[0] = misspelt;", "#extension GL_XYZ_future : enable"))
    assert "k.comp.j2:5: warning: 'misspelt' : undeclared identifier" in project.run("build").err


@pytest.mark.slow
def test_a_truncated_compiler_is_named_and_force_repairs_it(scale, tmp_path):
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "own"), "RATTLER_CACHE_DIR": str(tmp_path / "rattler")}
    install = [
        COMMAND[0],
        "-c",
        "import sys; from shadergen.toolchain import COMPILER as c; print(c.install(again=len(sys.argv) > 1))",
    ]
    prefix = subprocess.run(install, env=env, capture_output=True, text=True, check=True).stdout.strip()
    library = toolchain.find_library(tmp_path / prefix, "glslang").resolve()
    assert library.is_relative_to(tmp_path) and not library.samefile(toolchain.compiler().glslang)
    os.truncate(library, library.stat().st_size // 2)
    for command in ("build", "doctor"):
        process = scale.spawn(command, env=env)
        assert ("toolchain install --force" in "".join(process.communicate()), process.returncode) == (True, 1)
    subprocess.run([*install, "again"], env=env, check=True)
    assert "4 compiled" in scale.spawn("build", env=env).communicate()[0]


def test_a_mirror_stands_in_for_conda_forge(project, tmp_path):
    project.write({"mirror/noarch/repodata.json": json.dumps({"packages": {}})})
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "own")}
    err = project.spawn("toolchain", "install", "--mirror", "mirror", env=env).communicate()[1]
    assert "from mirror" in err and "shaderc" in err.partition("cannot fetch")[2]


def test_misleading_messages_and_crashes(project, device):
    project.kernel('[axes]\nn = ["é"]', shader())
    assert "must be more than 0" in project.run("verify", "--timeout", "-1", status=2).err
    env = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "\\xe9" in project.spawn("list-variants", env=env).communicate()[0]
    project.run("build")
    with load("build", device) as lib:
        project.kernel('[axes]\nn = ["é"]', shader("dst[0] = 2u;"))
        project.run("build")
        with pytest.raises(ManifestError, match="load the library again"):
            lib.kernel("k")
    entry = '[[variants]]\nname = "{}"\ndebug = {}\n'.format
    project.kernel(entry("a", "true") + entry("b", "true") + entry("c", "7"))
    assert "k.toml:9: error" in project.run("build", status=1).err
    project.kernel('variants = [\n{ name = "a", target = "vulkan1.1" },\n{ name = "b", target = "vulkan1" },\n]')
    assert "k.toml:3: error" in project.run("build", status=1).err
    project.kernel(glsl=shader().removeprefix("#version 450"))
    assert len("".join(project.run("build", status=1)).splitlines()) < 9
    project.kernel("[axes]\nwave = [32]", shader("uint wave = 1u;"), name="k", suffix="comp")
    (project / "templates/k.comp.j2").unlink()
    assert "`wave` is defined as a macro" in project.run("build", status=1).err
