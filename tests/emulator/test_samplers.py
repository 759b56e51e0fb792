"""Sampling, by a combined or a separate sampler, against values that are worked out by hand."""

import numpy as np
import pytest
from single import compiled

from shadergen.arguments import IMAGE_FORMATS, as_bytes
from shadergen.emulator import Dispatch, EmulatorOptions, Resource, Sampler, Storage, emulate

SAMPLING = """#version 450
layout(binding = 0) uniform texture2DArray layers;
layout(binding = 1) uniform sampler how;
layout(binding = 2) buffer Data { vec4 at; vec4 sampled; vec4 gathered; };
void main() {
    sampled = textureLod(sampler2DArray(layers, how), at.xyz, 0.0);
    gathered = textureGather(sampler2DArray(layers, how), at.xyz, 0);
}"""
TEXELS = np.array([[[1, 2], [3, 4]], [[10, 20], [30, 40]]], np.float32)


@pytest.mark.parametrize(
    ("sampler", "at", "sampled", "gathered"),
    [
        (Sampler(), (0.7, 0.3, 0), 2, [3, 4, 2, 1]),
        (Sampler(linear=True), (0.5, 0.25, 1), 15, [30, 40, 20, 10]),
        (Sampler(linear=True), (0.375, 0.625, 9), 27.5, [30, 40, 20, 10]),
        (Sampler(True, ("repeat",) * 3), (0.0, 0.25, 0), 1.5, [4, 3, 1, 2]),
        (Sampler(True, ("mirrored_repeat",) * 3), (-0.5, 0.25, 0), 1.5, [4, 3, 1, 2]),
        (Sampler(True, ("clamp_to_border",) * 3, (1.0, 1.0, 1.0, 1.0)), (1.0, 0.25, 1), 10.5, [40, 1, 1, 20]),
    ],
)
def test_a_sampler_filters_and_wraps(sampler, at, sampled, gathered):
    data = np.array([[*at, 0], [0] * 4, [0] * 4], np.float32)
    image = Resource("layers", Storage(as_bytes(TEXELS)), format=IMAGE_FORMATS["r32f"], extent=(2, 2, 2))
    bindings = {(0, 0): [image], (0, 1): [sampler], (0, 2): [Resource("data", Storage(as_bytes(data)))]}
    assert not emulate(Dispatch(compiled(SAMPLING).spirv, (1, 1, 1), bindings), EmulatorOptions(32)).findings
    assert data[1:].tolist() == [[sampled, 0, 0, 1], gathered]
