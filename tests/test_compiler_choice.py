"""An output folder keeps the compiler that made it."""

import shutil

import pytest
from projects import glslc, shader, tool

from shadergen import toolchain


@pytest.fixture
def own(project):
    """A project whose module tells which compiler made it, with a glslc of its own at tools/glslc."""
    project.kernel(glsl=shader("dst[0] = VALUE;", "#ifndef VALUE\n#define VALUE 1u\n#endif"), suffix="comp")
    project.write({"tools/glslc": f'#!/bin/sh\nexec {tool("glslc")} -DVALUE=2u "$@"\n'})
    (project / "tools/glslc").chmod(0o755)
    return project


def is_by_own_glslc(project):
    return project.modules()["k"] == glslc("-O", "--target-env=vulkan1.1", "-DVALUE=2u", "templates/k.comp")


@pytest.mark.slow
def test_later_commands_keep_the_glslc_until_pinned_is_named(own):
    own.run("build", "--glslc", "tools/glslc", "--emit", "rust")
    before = own.tree()
    own.run("show", "k"), own.run("list-variants", "--sizes"), own.run("build", "--check")
    assert own.tree() == before and is_by_own_glslc(own)
    own.edit("templates/k.comp", "dst[0]", "dst[1]")
    own.run("build")
    assert is_by_own_glslc(own)
    own.run("build", "--glslc", "pinned")
    assert not is_by_own_glslc(own) and own.json("build")["compiled"] == 0


def test_the_project_file_names_a_glslc_and_the_flag_overrides_it(own, monkeypatch):
    own.write({"shadergen.toml": 'glslc = "tools/glslc"'})
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("templates")
        own.run("build")
    assert is_by_own_glslc(own)
    own.run("build", "--glslc", "pinned")
    assert not is_by_own_glslc(own)


def test_a_glslc_that_is_gone_or_unknown_is_not_replaced_in_silence(own):
    own.run("build", "--glslc", "tools/glslc")
    (own / "tools/glslc").unlink()
    assert "tools/glslc, which is gone" in own.run("build", status=1).err
    shutil.rmtree("build/.shadergen")
    assert "--glslc pinned" in own.run("show", "k", status=1).err
    assert is_by_own_glslc(own)


def test_a_toolchain_is_kept_too(own):
    (own / "prefix").symlink_to(toolchain.COMPILER.install())
    own.run("build", "--toolchain", "prefix")
    own.edit("templates/k.comp", "dst[0]", "dst[1]")
    own.run("build")
    assert own.manifest().toolchain.name == "a toolchain of the user's own"


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_toolchain_replaces_the_remembered_glslc(own, is_gone):
    (own / "prefix").symlink_to(toolchain.COMPILER.install())
    own.run("build", "--glslc", "tools/glslc")
    if is_gone:
        (own / "tools/glslc").unlink()
    own.run("build", "--toolchain", "prefix")
    assert own.manifest().toolchain.name == "a toolchain of the user's own"


def test_a_glslc_and_a_toolchain_that_were_named_together_are_both_kept(own):
    """Slang's modules go through the toolchain's optimiser, so forgetting it would fetch ours."""
    (own / "prefix").symlink_to(toolchain.COMPILER.install())
    own.run("build", "--glslc", "tools/glslc", "--toolchain", "prefix")
    before = (own / "build/.shadergen/state.json").read_text()
    own.run("build")
    assert (own / "build/.shadergen/state.json").read_text() == before
