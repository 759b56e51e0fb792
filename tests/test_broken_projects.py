"""Each folder of broken/ is a tiny project with one fault, and the message that it must give."""

import shutil
from pathlib import Path

import pytest


@pytest.mark.parametrize("folder", sorted(Path(__file__).with_name("broken").iterdir()), ids=lambda path: path.name)
def test_the_fault_gets_its_message(project, folder):
    shutil.copytree(folder, project.path, dirs_exist_ok=True)
    ran = project.run("verify", "--emulate", status=1)
    assert ran.out + ran.err == (folder / "expected.txt").read_text()
    assert (project / "build/manifest.json").exists() == folder.name.startswith("cases_")
