import os
from pathlib import Path
from typing import NamedTuple

import pytest
import single

from shadergen._workers import Pool
from shadergen.verify._verify import find_target

# With SHADERGEN_DEVICE naming a GPU, these tests compare with that instead, at its own width.
WIDTHS = (4, 8, 16) if os.environ.get("SHADERGEN_DEVICE", "cpu") == "cpu" else (None,)


class Driver(NamedTuple):
    pool: Pool
    target: object

    @property
    def width(self):
        return self.target.subgroups.size

    def run(self, dispatch):
        return self.pool.call(single.native, dispatch, 120)


@pytest.fixture(scope="session", params=WIDTHS, ids=lambda width: f"width{width}")
def driver(request):
    env = {"PYTHONPATH": os.pathsep.join([str(Path(single.__file__).parent), os.environ.get("PYTHONPATH", "")])}
    if request.param:
        env["LP_NATIVE_VECTOR_WIDTH"] = str(32 * request.param)
    with Pool(1, env) as pool:
        target = find_target(pool, None)
        assert not target.subgroups.misreported
        assert request.param in (None, target.subgroups.size)
        yield Driver(pool, target)
