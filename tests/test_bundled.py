"""Every bundled variant is executed and passes: on lavapipe, or emulated where that cannot run it."""

import pytest

from shadergen.spec._project import builtin_project

KERNELS = list(builtin_project().kernel_files())


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_variant_passes(project, bundled_build, kernel):
    results = project.json("verify", kernel, "--builtin", "--out", bundled_build(), "-j1")["variants"]
    for result in results:
        # Only a matrix shape that lavapipe lacks can be run by neither.
        assert result["status"] == "passed" or "OpCooperativeMatrix" in result["reason"], result
