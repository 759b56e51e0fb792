"""What users have stored keeps opening. The folders of stored/ are never regenerated."""

from pathlib import Path

import numpy as np

from shadergen.runtime import load
from shadergen.targets._tuned import fingerprint, read_winners

STORED = Path(__file__).with_name("stored")


def test_format_1(device):
    x, y = np.arange(300, dtype=np.float32), np.empty(300, np.float32)
    with load(STORED / "format1", device) as lib:
        lib.kernel("scale")(300, src=x, dst=y, n=300, factor=2.0)
        (winner,) = read_winners(STORED / "format1/tuning.json")
        assert winner.fingerprint == fingerprint(lib.kernel(winner.variant).variant)
    np.testing.assert_array_equal(y, x * 2)
