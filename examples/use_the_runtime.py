"""Runs two bundled kernels from a build folder and checks them against NumPy. Run `make shaders` first."""

import sys

import numpy as np

from shadergen import ops
from shadergen.runtime import load

x = np.random.default_rng(0).standard_normal((8, 256)).astype(np.float32)

with load(sys.argv[1] if len(sys.argv) > 1 else "build/manifest.json") as lib:
    print(f"on {lib.device.name}, quantize is {lib.kernel('quantize', dtype='f32').variant.name}")
    pooled = ops.pool1d(lib, lib.device.array(x), "max", kernel=2, stride=2, padding=0)  # stays on the device
    codes, scales = ops.quantize(lib, pooled)
    assert not isinstance(codes, np.ndarray) and not isinstance(scales, np.ndarray)
    restored = codes.numpy() * scales.numpy().repeat(32, axis=1)

expected = x.reshape(8, 128, 2).max(axis=2)
np.testing.assert_allclose(restored, expected, atol=np.abs(expected).max() / 254 * 1.001)
print(f"right to within half a step: the largest error is {np.abs(restored - expected).max():.4f}")
