import os
import platform
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import single
from projects import shader

from shadergen.base.workers import Pool
from shadergen.runtime import DeviceChoice

# With SHADERGEN_DEVICE naming a GPU, these tests compare with that instead, at its own width.
WIDTHS = (4, 8, 16) if os.environ.get("SHADERGEN_DEVICE", "cpu") == "cpu" else (None,)


class Driver(NamedTuple):
    pool: Pool
    target: object

    @property
    def width(self):
        return self.target.subgroups.size

    def rounds_ties_to_even(self):
        """Lavapipe does not, when it is given wider vectors than the CPU has."""
        text = shader(
            "dst[gl_LocalInvocationIndex] = uint(roundEven(float(dst[gl_LocalInvocationIndex]) / 2.0));",
            local_size="64",
        )
        (got,) = self.run(single.Dispatch(single.compiled(text), [np.full(64, 5, np.uint32)]))
        return (got == 2).all()

    def run(self, dispatch):
        return self.pool.call(single.native, dispatch, 120)


@pytest.fixture(scope="session", params=WIDTHS, ids=lambda width: f"width{width}")
def driver(request):
    env = {"PYTHONPATH": os.pathsep.join([str(Path(single.__file__).parent), os.environ.get("PYTHONPATH", "")])}
    if request.param:
        env["LP_NATIVE_VECTOR_WIDTH"] = str(32 * request.param)
    if request.param == 4 and platform.machine() == "x86_64":
        env["GALLIUM_OVERRIDE_CPU_CAPS"] = "avx"  # with AVX-512, LLVM aborts on some of lavapipe's 128-bit code
    with Pool(1, env) as pool:
        target = DeviceChoice().describe(pool)
        assert not target.subgroups.misreported
        assert request.param in (None, target.subgroups.size)
        yield Driver(pool, target)
