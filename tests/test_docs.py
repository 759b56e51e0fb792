"""The manual's examples run, each page in a folder of its own, and so do those in examples/.

A block that starts with a comment naming a file is written to that file. `sh` and `python` blocks must succeed.
In a `console` block each `$` command must print what follows it, where `...` stands for anything, and any time or
count of cached cases stands for any other. A `diff` block mends the last shader, and the last command must then succeed.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from projects import ROOT, python

from shadergen.findings import KINDS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW_PAGES = ("ci", "findings", "slang", "writing-a-kernel")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def shell(command):
    return subprocess.run(["sh", "-ec", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def steady(output):
    """Without what differs from run to run."""
    return re.sub(r" \((\d+\.\d+ s|\d+ from the cache)\)", "", output).strip()


def check_console(text):
    for command, shown in re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", text):
        printed = steady(shell(command).stdout)
        assert re.fullmatch(".*".join(map(re.escape, steady(shown).split("..."))), printed, re.DOTALL), (
            command,
            printed,
        )
    return command


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.slow] * (page.stem in SLOW_PAGES)) for page in PAGES if blocks(page)],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_a_pages_examples_run(project, page, run_folder, bundled_build, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if "ops.library" in page.read_text():
        bundled_build()  # fills the cache once for all tests
        monkeypatch.setenv("SHADERGEN_CACHE", str(run_folder / "cache"))
    (project / "examples").symlink_to(ROOT / "examples")
    last_shader = last_command = None
    for language, text in blocks(page):
        if file := re.match(r"(?:\{?#|//) (\S+\.\w+)( #\})?\n", text):
            project.write({file[1]: text})
            last_shader = file[1] if language in ("glsl", "jinja") else last_shader
        elif language == "console":
            last_command = check_console(text)
        elif language == "diff":
            lines = text.splitlines(keepends=True)
            project.edit(
                last_shader, *("".join(line[1:] for line in lines if line[0] in kept) for kept in (" -", " +"))
            )
            assert (ran := shell(last_command)).returncode == 0, text + ran.stdout
        elif language in ("sh", "python"):
            ran = python(text) if language == "python" else shell(text)
            assert ran.returncode == 0, text + ran.stdout + (ran.stderr or "")


def test_every_kind_of_finding_and_every_macro_is_in_the_manual():
    assert set(re.findall(r"(?m)^## `(\w+)`", (ROOT / "docs/findings.md").read_text())) == set(KINDS)
    manual = (ROOT / "docs/macros.md").read_text()
    for file in (ROOT / "shadergen/generate/macros").iterdir():
        assert [name for name in re.findall(r"macro ([a-z]\w*)", file.read_text()) if f"`{name}(" not in manual] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", page.read_text())):
            text = (page.parent / (file or page.name)).read_text(errors="replace")
            headings = {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in re.findall(r"(?m)^#+ (.*)", text)}
            assert not anchor or anchor in headings, (page.name, file, anchor)


def test_the_runtime_example(bundled_build):
    command = [sys.executable, ROOT / "examples/use_the_runtime.py", bundled_build("pool1d", "quantize")]
    assert "right to within" in subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.slow
def test_the_picture_example(project, run_folder, bundled_build, monkeypatch):
    bundled_build()
    monkeypatch.setenv("SHADERGEN_CACHE", str(run_folder / "cache"))
    Image.new("RGB", (9, 9), (200, 100, 50)).save("plain.png")
    subprocess.run([sys.executable, ROOT / "examples/filter_picture.py", "plain.png"], check=True)
    corners = np.asarray(Image.open("filtered.png"), int)[::1536, ::1536]
    # A plain picture is its own blur, has no edges, and has a flat relief.
    np.testing.assert_allclose(corners, [[(200, 100, 50)] * 2, [(0, 0, 0), (128, 128, 128)]], atol=1)
