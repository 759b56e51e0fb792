"""What is compiled, what comes out, and what is compiled again."""

import json
import os
import shutil
import subprocess

import jsonschema
import pytest
from projects import COMMAND, ROOT, glslc, shader, tool, wait_for

from shadergen import manifest, toolchain
from shadergen.generate._render import Renderer
from shadergen.generate._snapshot import Snapshot
from shadergen.spec._layout import builtin_layout
from shadergen.spec._plan import plan

LOOP = "for (uint n = 0u; n < dst[1]; ++n) dst[0] += twice(n) + size;"
TWICE = "uint twice(uint n) { return n * 2u; }\n"


@pytest.fixture
def pair(project):
    """Two kernels. Only k's variants with size=2 read extra.glsl."""
    glsl = shader(LOOP, '#include "common.glsl"\n#if size == 2\n#include <extra.glsl>\n#endif')
    project.kernel("[axes]\nsize = [1, 2, 3]", glsl, suffix="comp")
    project.kernel("", shader("dst[0] = {{ parts.value() }}u;", '{% import "parts.j2" as parts %}'), name="other")
    project.write(
        {
            "shadergen.toml": 'include_dirs = ["inc"]',
            "inc/common.glsl": TWICE,
            "inc/extra.glsl": "const uint extra = 1u;",
            "inc/parts.j2": '{% import "deep.j2" as deep %}{% macro value() %}{{ deep.number }}{% endmacro %}',
            "inc/deep.j2": "{% set number = 5 %}",
        }
    )
    assert project.json("build")["compiled"] == 4
    return project


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ("", "-O --target-env=vulkan1.1"),
        ("optimize = false", "--target-env=vulkan1.1"),
        ('optimize = "size"\ntarget = "vulkan1.0"', "-Os"),
        ('target = "vulkan1.3"\nno_optimize = "size == 2"', "--target-env=vulkan1.3"),
        ('target = "vulkan1.4"\ndebug = true', "-O -g --target-env=vulkan1.4"),
        ('target = "vulkan1.2"\nspirv = "1.4"', "-O --target-env=vulkan1.2 --target-spv=spv1.4"),
    ],
)
def test_modules_are_what_glslc_gives(project, settings, flags):
    project.kernel(f"{settings}\n[axes]\nsize = [2]", shader(LOOP, '#include "sub/a.glsl"'), suffix="comp")
    project.write({"templates/sub/a.glsl": '#include "../b.glsl"\n', "templates/b.glsl": TWICE})
    project.run("build")
    assert project.modules()["k_size2"] == glslc(*flags.split(), "-Dsize=2", "templates/k.comp")


@pytest.mark.slow
def test_bundled_modules_are_what_glslc_gives(bundled_build, tmp_path):
    built = {v.name: v for v in manifest.read(bundled_build() / "manifest.json").variants}
    for variant in plan(builtin_layout())[::23]:
        (tmp_path / "k.comp").write_bytes(Renderer(variant.kernel, Snapshot()).source(variant).text)
        wanted = glslc("-O", f"--target-env={variant.options.target}", tmp_path / "k.comp")
        assert (bundled_build() / built[variant.name].spirv).read_bytes() == wanted, variant.name


def test_the_manifest_follows_the_published_schema(bundled_build):
    schema = json.loads((ROOT / "docs/manifest.schema.json").read_text())
    jsonschema.validate(json.loads((bundled_build() / "manifest.json").read_text()), schema)


@pytest.mark.parametrize(
    ("files", "reasons"),
    [
        ({}, {}),
        ({"inc/unread.glsl": "x"}, {}),
        ({"inc/extra.glsl": "const uint extra = 2u;"}, {"k_size2": "inc/extra.glsl changed"}),
        ({"inc/deep.j2": "{% set number = 6 %}"}, {"other": "inc/deep.j2 changed"}),
        ({"templates/k.toml": "[axes]\nsize = [1, 2, 3, 4]"}, {"k_size4": "templates/k.toml changed"}),
        ({"templates/other.toml": "optimize = false"}, {"other": "templates/other.toml changed"}),
        ({"templates/parts.j2": "{% macro value() %}7{% endmacro %}"}, {"other": "templates/parts.j2 is new"}),
        (
            {"templates/common.glsl": TWICE.replace("2u", "3u")},
            {f"k_size{n}": "templates/common.glsl is new" for n in (1, 2, 3)},
        ),
        ({"templates/k.comp.j2": shader("dst[9] = 1u;")}, {"k_size1": "templates/k.comp.j2 is new"}),
    ],
)
def test_an_edit_compiles_exactly_its_users(pair, files, reasons):
    pair.write(files)
    assert pair.json("build")["reasons"] == reasons
    pair.run("build", "--no-cache", "--out", "fresh")
    assert pair.tree() == pair.tree("fresh")


def test_an_edit_that_keeps_size_and_time_is_seen(pair):
    before = (pair / "inc/common.glsl").stat()
    pair.edit("inc/common.glsl", "2u", "3u")
    os.utime(pair / "inc/common.glsl", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert pair.run("build", "--explain").out.count("inc/common.glsl changed") == 3


def test_a_comment_skips_the_optimiser_and_rewrites_no_output(pair):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in (pair / "build").glob("[!.]*/*")} | {
            "manifest": (pair / "build/manifest.json").stat().st_mtime_ns
        }

    before = stamps()
    pair.edit("inc/common.glsl", "uint twice", "// why\nuint twice")
    built = pair.json("build")
    assert (built["compiled"], built["optimized"]) == (3, 0)
    assert stamps() == before


def test_another_checkout_shares_the_cache_unless_told_not_to(pair, monkeypatch, tmp_path):
    shutil.copytree(pair.path, tmp_path / "second", ignore=shutil.ignore_patterns("build"))
    monkeypatch.chdir(tmp_path / "second")
    assert pair.json("build")["compiled"] == 0
    entries = pair.json("cache")["entries"]
    (tmp_path / "second/inc/deep.j2").write_text("{% set number = 8 %}")
    assert pair.json("build", "--no-cache", "--out", "again")["compiled"] == 4
    assert pair.json("cache")["entries"] == entries


@pytest.mark.parametrize("library", ["libSPIRV-Tools.so", "libSPIRV-Tools-opt.so", "libglslang.so", "libshaderc.so"])
def test_any_changed_library_compiles_again(pair, tmp_path, library):
    (tmp_path / "own/lib").mkdir(parents=True)
    for path in (toolchain.COMPILER.install() / "lib").glob("*.so*"):
        (tmp_path / "own/lib" / path.name).symlink_to(path)
    changed = tmp_path / "own/lib" / library
    data = changed.read_bytes()
    changed.unlink()
    changed.write_bytes(data + b"\0")
    out, _ = pair.spawn("build", "--explain", "--toolchain", tmp_path / "own").communicate()
    assert out.count("the compiler changed") == 4


def test_output_is_the_same_across_folders_jobs_and_hash_seeds(scale, tmp_path):
    trees = []
    for seed, name in enumerate(["a", "b ü $HOME #1"], 1):
        shutil.copytree(scale / "templates", tmp_path / name / "templates")
        env = os.environ | {"PYTHONHASHSEED": str(seed)}
        subprocess.run([*COMMAND, "build", "--no-cache", f"-j{seed}"], cwd=tmp_path / name, env=env, check=True)
        trees.append(scale.tree(tmp_path / name / "build"))
    assert trees[0] == trees[1]


@pytest.mark.parametrize("suffix", ["comp", "comp.j2"])
def test_files_as_people_save_them_give_the_same_modules(project, suffix):
    files = {
        "shadergen.toml": "# größe\n",
        "templates/k.toml": "[axes]\nsize = [1]\n",
        f"templates/k.{suffix}": shader("dst[0] = SUM + MORE;", '#define SUM 1u + \\\n 2u\n#include "é #$.glsl"'),
        "templates/é #$.glsl": "#define MORE \\\n 4u\n",
    }
    project.write(files)
    project.run("build")
    clean = project.modules()
    for name, text in files.items():
        comment = "#" if name.endswith("toml") else "//"
        project.write({name: f"\ufeff{text}\n{comment} 数据 ü  \n\n".replace("\n", "\r\n").encode()})
    assert project.json("build", "--no-cache")["variants"] == 1
    assert project.modules() == clean
    project.write({name: text.encode("utf-16") for name, text in files.items()})
    project.run("build", "--no-cache")
    assert project.modules() == clean
    project.write({"templates/k.toml": "# Größe".encode("cp1252")})
    assert "k.toml:1: error: the file is not UTF-8" in project.run("build", status=1).err


def test_a_glob_builds_its_kernels_and_keeps_the_others(pair):
    before = pair.modules()
    pair.edit("inc/common.glsl", "2u", "3u")
    pair.edit("inc/deep.j2", "5", "6")
    assert pair.json("build", "k_size[12]")["variants"] == 2
    assert [name for name, data in pair.modules().items() if data == before[name]] == ["other"]
    assert list(pair.json("build")["reasons"]) == ["other"]


def test_removed_outputs_go_and_other_files_stay(project):
    entries = '[[variants]]\nname = "a"\noutput = "deep/a.spv"\n[[variants]]\nname = "b"\noutput = "b.spv"\n'
    project.kernel(entries, name="k")
    project.kernel(glsl=shader("dst[0] = 2u;"), name="stays")
    project.run("build")
    assert (project / "build/deep/a.spv").read_bytes() == project.modules()["a"]
    theirs = {"build/notes.txt": b"1", "build/modules/theirs.spv": b"2", "build/b.spv": b"3", "build/tuning.json": b"4"}
    project.write(theirs)
    (project / "templates/k.toml").unlink()
    project.run("build")
    ours = {"manifest.json", ".shadergen/state.json", project.manifest().variants[0].spirv}
    assert set(project.tree()) == ours | {name.removeprefix("build/") for name in theirs}


def test_a_manifest_of_something_else_is_not_replaced(scale):
    scale.write({"build/manifest.json": '{"name": "my web app"}'})
    assert "will not replace it" in scale.run("build", status=1).err


def test_optional_variants_are_skipped_when_the_compiler_lacks_an_extension(project):
    glsl = shader(declarations="{% if new %}#extension GL_EXT_from_the_future : require{% endif %}")
    project.kernel('optional = "new"\n[axes]\nnew = [true, false]', glsl)
    assert project.json("build")["variants"] == 1
    assert project.manifest().skipped == [
        manifest.Skipped("k_new", "k", "the compiler lacks GL_EXT_from_the_future", "new=true")
    ]
    assert "k with new=true" in project.run("build", "--require-profile", "nvidia", status=1).err
    project.kernel("", shader("future();", "#extension GL_EXT_from_the_future : enable"))
    err = project.run("build", status=1).err
    assert "this compiler lacks GL_EXT_from_the_future" in err
    assert "'future' : no matching" in err
    project.write({"templates/k.toml": "optional = true"})
    assert project.json("build")["skipped"] == 1


@pytest.mark.parametrize("executable", [tool("glslc"), "/usr/bin/glslc"], ids=["pinned", "system"])
@pytest.mark.slow
def test_a_glslc_of_the_users_own_is_used(pair, executable):
    if not os.path.exists(executable):
        pytest.skip("the system has no glslc")
    assert pair.json("build", "--glslc", executable)["compiled"] == 4
    command = [executable, "-O", "--target-env=vulkan1.1", "-Iinc", "-Dsize=2", "templates/k.comp", "-o", "-"]
    assert pair.modules()["k_size2"] == subprocess.run(command, capture_output=True, check=True).stdout
    pair.write({"inc/extra.glsl": "// fine\nconst uint extra = missing;"})
    assert "inc/extra.glsl:2: error: 'missing'" in pair.run("build", "--glslc", executable, status=1).err


def test_the_half_constant_miscompile_is_an_error_even_through_macros(project):
    head = "#extension GL_EXT_shader_16bit_storage : require\nlayout(binding = 1) buffer H { float16_t h[]; };"
    project.kernel('defines = { T = "float16_t" }', shader("h[0] = T(3);", head), suffix="comp")
    assert "k.comp:6: error: glslang miscompiles float16_t(3)" in project.run("build", status=1).err
    project.edit("templates/k.comp", "T(3)", "T(0)")  # which comes out right
    assert not project.run("build").err
    project.edit("templates/k.comp", "T(0)", "T(3.0)")
    assert not project.run("build").err
    project.edit("templates/k.comp", "void main", "void never_called() { h[1] = T(5); }\nvoid main")
    assert not project.run("build").err


def test_the_cache_is_capped_and_can_be_pruned(pair, monkeypatch):
    size = pair.json("cache")["bytes"]
    assert 0 < pair.json("cache", "prune", "--max-size", size - 1)["bytes"] < size
    monkeypatch.setenv("SHADERGEN_CACHE_SIZE", "3K")
    pair.edit("inc/common.glsl", "2u", "3u")
    pair.run("build")
    assert pair.json("cache")["bytes"] <= 3072
    assert pair.json("cache", "clear")["entries"] == 0


def test_show_prints_each_view(scale):
    assert "float16_t src[]" in scale.run("show", "scale_f16_block64", "--glsl").out
    assert "OpExecutionMode" in scale.run("show", "scale_f16_block64", "--asm").out
    assert "factor: f32" in scale.run("show", "scale_f16_block64").out
    assert scale.json("show", "scale_f16_block64")["needs"]["features"] == ["storageBuffer16BitAccess"]
    assert "matches 4 variants" in scale.run("show", "scale", status=1).err


@pytest.mark.slow
def test_watching_rebuilds_and_verifies_after_each_save_even_a_failed_one(scale):
    scale.write({"elsewhere/factor.glsl": "#define TIMES *\n"})
    scale.edit("templates/scale.comp.j2", "// dst", '#include "../elsewhere/factor.glsl"\n// dst')
    scale.edit("templates/scale.comp.j2", ") * factor", ") TIMES factor")
    log = scale.path.parent / "log"
    with log.open("w") as file, scale.spawn("build", "--watch", "--verify", "-j1", stdout=file, stderr=file) as process:
        try:
            wait_for(lambda: "watching" in log.read_text())
            assert "4 passed" in log.read_text()
            scale.write({"elsewhere/factor.glsl": "#define TIMES @\n"})
            wait_for(lambda: "error" in log.read_text())
            scale.write({"elsewhere/factor.glsl": "#define TIMES +\n"})
            wait_for(lambda: "0 passed, 4 failed" in log.read_text())
        finally:
            process.kill()


def test_a_glob_never_costs_the_build_a_kernel(pair):
    pair.edit("shadergen.toml", "include_dirs", "optimize = false\ninclude_dirs")
    pair.run("show", "other")
    assert len(pair.modules()) == 4


def test_debug_printf_and_stage_pragmas_are_as_glslc_has_them(project):
    project.kernel(glsl=shader('debugPrintfEXT("%d", 1);', "#extension GL_EXT_debug_printf : enable"), suffix="comp")
    project.kernel(glsl='#version 450\n#include "stage.h"\nvoid main() {}\n', name="p", suffix="comp")
    project.write(
        {
            "templates/stage.h": "#pragma shader_stage(fragment)\n",
            "templates/q.toml": 'template = "p.comp"\nstage = "vert"',
        }
    )
    project.run("build")
    commands = {"k": "k.comp", "p": "p.comp", "q": "-fshader-stage=vert p.comp"}
    assert project.modules() == {
        n: glslc("-O", "--target-env=vulkan1.1", *c.split(), cwd="templates") for n, c in commands.items()
    }


def test_linked_folders_are_followed(project):
    project.write({"real/sh/k.toml": "", "real/sh/k.comp": shader("dst[0] = N;", '#include "../n.h"')})
    project.write({"real/n.h": "#define N 5u", "templates/n.h": "#define N 5u"})
    (project / "templates/sh").symlink_to("../real/sh")
    (project / "templates/loop").symlink_to(".")
    project.run("build")
    project.write({"real/n.h": "#define N 6u"})
    assert project.json("build")["compiled"] == 1


def test_a_users_file_is_not_replaced_and_an_output_may_become_a_folder(project):
    for output in ("x/y.spv", "x", "x/z.spv"):
        project.kernel(f'output = "{output}"')
        project.run("build")
        assert (project / "build" / output).read_bytes() == project.modules()["k"]
    project.write({"build/shaders.c": "mine"})
    assert "will not replace it" in project.run("build", "--emit", "c", status=1).err


def test_a_preamble_supplies_a_version_or_follows_it_and_lines_keep_their_numbers(project):
    toml = 'preamble = "#version 460\\n#define VALUE 3u"'
    project.kernel(toml, "// licence\n" + shader("dst[0] = VALUE + __VERSION__;"), name="own", suffix="comp")
    project.kernel(
        toml, shader("dst[0] = VALUE + __VERSION__ - 10;").removeprefix("#version 450\n"), name="bare", suffix="comp"
    )
    project.run("build")
    assert project.modules()["own"] == project.modules()["bare"]
    project.edit("templates/own.comp", "VALUE", "WRONG"), project.edit("templates/bare.comp", "VALUE", "WRONG")
    err = project.run("build", status=1).err
    assert "own.comp:6: error: 'WRONG'" in err and "bare.comp:3: error: 'WRONG'" in err
    project.edit("templates/own.toml", "#define VALUE 3u", "nonsense here;")
    assert "line 2 of the preamble" in project.run("build", "own", status=1).err


def test_keep_going_writes_what_compiled_and_names_all_the_rest(project):
    project.kernel(f"[axes]\nn = {list(range(30))}", shader("dst[0] = {{ 'wrong' if n % 2 else n }};"))
    for _ in range(2):
        err = project.run("build", "--keep-going", status=1).err
        assert (
            "15 variants did not compile, and the others were written: " + ", ".join(f"k_n{n}" for n in range(1, 30, 2))
            in err
        )
    assert list(project.modules()) == [f"k_n{n}" for n in range(0, 30, 2)]
    project.run("build", status=1)
