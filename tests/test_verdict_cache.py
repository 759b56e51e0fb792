"""A cached verdict must not outlive the code that reached it."""

from pathlib import Path

from projects import ROOT

from shadergen.verify.executing._worker import _checker_identity


def test_an_edit_to_any_of_the_emulators_c_changes_the_checkers_identity(monkeypatch):
    sources, read = sorted((ROOT / "shadergen/emulator/native").glob("*.[ch]")), Path.read_bytes
    identities = set()
    for edited in (None, *sources):
        monkeypatch.setattr(Path, "read_bytes", lambda path, edited=edited: read(path) + b" " * (path == edited))
        identities.add(_checker_identity.__wrapped__())
    assert len(identities) == len(sources) + 1 > 1
