"""Every bundled variant passes with no finding: in the emulator, and on lavapipe too where that can run it."""

import pytest

from shadergen.spec._layout import builtin_layout

KERNELS = list(builtin_layout().kernel_files())


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_variant_passes(project, bundled_build, kernel):
    results = project.json("verify", kernel, "--builtin", "--out", bundled_build(), "-j1")["variants"]
    for result in results:
        assert (result["status"], result["findings"], result["cases_not_run"]) == ("passed", [], 0), result
        assert any(run["mode"] == "emulated" and run["cases"] for run in result["runs"])
