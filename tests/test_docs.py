"""The manual's examples run, each page in a folder of its own, and so do those in examples/."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from projects import ROOT, python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def is_runnable(language, text):
    """A Python block that imports nothing only shows a signature."""
    return language in ("sh", "console") or (language == "python" and "import " in text)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(is_runnable(*block) for block in blocks(page))],
    ids=lambda p: str(p.relative_to(ROOT)),
)
def test_a_pages_examples_run(project, page, run_folder, bundled_build, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("SHADERGEN_CACHE", str(run_folder / "cache"))
    for language, text in blocks(page):
        if file := re.match(r"\{?# (templates/\S+)", text):
            project.write({file[1]: text})
        elif language == "console":  # a command, then how its output starts
            command, _, shown = text.partition("\n")
            assert subprocess.run(command[2:], shell=True, capture_output=True, text=True).stdout[: len(shown)] == shown
        elif is_runnable(language, text):
            if "ops.library" in text:
                bundled_build()  # fills the cache once for all tests
            ran = (
                python(text)
                if language == "python"
                else subprocess.run(["sh", "-ec", text], capture_output=True, text=True)
            )
            assert ran.returncode == 0, text + ran.stdout + ran.stderr


def test_links_lead_somewhere():
    for page in PAGES:
        for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", page.read_text())):
            text = (page.parent / (file or page.name)).read_text()
            headings = {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in re.findall(r"(?m)^#+ (.*)", text)}
            assert not anchor or anchor in headings, (page.name, file, anchor)


def test_the_runtime_example(bundled_build):
    command = [sys.executable, ROOT / "examples/use_the_runtime.py", bundled_build("pool1d", "quantize")]
    assert "right to within" in subprocess.run(command, capture_output=True, text=True).stdout
