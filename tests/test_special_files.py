"""No path that we write replaces a link or a FIFO."""

import os
import subprocess

import pytest
from projects import COMMAND, shader

from shadergen.base.files import write_atomically


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_stays_and_its_target_is_written(tmp_path, exists):
    if exists:
        (tmp_path / "real").write_text("old")
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "new"


@pytest.mark.parametrize("name", ["pipe", "link"])
def test_a_fifo_is_written_into(project, name):
    project.kernel()
    os.mkfifo("pipe")
    os.symlink("pipe", "link")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    project.run("build", "--depfile", name)
    assert os.read(reader, 4096).startswith(b"build/manifest.json:")
    assert (project / "pipe").is_fifo() and (project / "link").is_symlink()
    os.close(reader)


def test_a_stream_that_leads_to_a_file_keeps_what_it_holds(project):
    project.kernel()
    project.write({"log": "earlier\n"})
    with open("log", "a") as log:
        subprocess.run([*COMMAND, "build", "--depfile", f"/dev/fd/{log.fileno()}"], pass_fds=[log.fileno()], check=True)
    assert (project / "log").read_text().startswith("earlier\nbuild/manifest.json:")


def test_linked_outputs_of_a_build_stay_links(project):
    project.kernel('output = "k.spv"')
    names = "k.spv", "manifest.json", "shaders.rs", ".shadergen/state.json"
    (project / "build/.shadergen").mkdir(parents=True)
    for name in names:
        (project / "build" / name).symlink_to(project / "elsewhere" / name)
    for body in ("dst[0] = 1u;", "dst[0] = 2u;"):
        project.kernel('output = "k.spv"', shader(body))
        project.run("build", "--emit", "rust")
        assert all((project / "build" / name).is_symlink() for name in names)
        assert (project / "elsewhere/k.spv").read_bytes() == project.modules()["k"]
    project.kernel()
    project.run("build")
    assert (project / "build/k.spv").is_symlink()


@pytest.mark.parametrize("name", ["k.spv", "manifest.json", "tuning.json", ".shadergen/state.json"])
def test_a_fifo_among_a_builds_outputs_is_refused(project, name):
    project.kernel('output = "k.spv"')
    (project / "build/.shadergen").mkdir(parents=True)
    os.mkfifo(f"build/{name}")
    assert "FIFO" in project.run("build", "--emit", "c", status=1).err
    assert (project / "build" / name).is_fifo()


def test_a_link_in_the_place_of_the_lock_is_refused(project):
    project.kernel()
    project.write({"notes": "kept"})
    (project / "build/.shadergen").mkdir(parents=True)
    (project / "build/.shadergen/lock").symlink_to(project / "notes")
    assert "build/.shadergen/lock: error: a lock file cannot be a symbolic link" in project.run("build", status=1).err
    assert (project / "notes").read_text() == "kept"


def test_init_and_import_leave_a_fifo_and_a_link(project):
    os.mkfifo("shadergen.toml")
    assert "nothing was written" in project.run("init", status=1).err
    os.unlink("shadergen.toml")
    os.symlink("shared.toml", "shadergen.toml")
    project.write({"a.comp": shader(), "log": "glslc a.comp -o a.spv"})
    project.run("import", "log", "--force")
    assert (project / "shadergen.toml").is_symlink() and "kernels" in (project / "shared.toml").read_text()
