"""A small network on ncnn's Vulkan back end, compared with its own CPU result. It knows nothing of shadergen."""

import tempfile
from pathlib import Path

import ncnn
import numpy as np

LAYERS = """7767517
6 6
Input        input   0 1 data
Convolution  first   1 1 data a 0=8 1=3 4=1 5=1 6=216 9=1
Pooling      pool    1 1 a b 0=0 1=2 2=2
Convolution  second  1 1 b c 0=16 1=1 5=1 6=128
InnerProduct dense   1 1 c d 0=10 1=1 2=5760
Softmax      softmax 1 1 d out 0=0 1=1
"""
rng = np.random.default_rng(0)
# Each layer's weights follow a word of zero, which marks them as f32. Its bias comes after them.
weights = [[0, *rng.standard_normal(count + bias) / 8] for count, bias in ((216, 8), (128, 16), (5760, 10))]
picture = rng.random((3, 12, 12), np.float32)


def infer(folder, on_gpu):
    with ncnn.Net() as net:
        net.opt.use_vulkan_compute = on_gpu
        net.load_param(str(folder / "net.param"))
        net.load_model(str(folder / "net.bin"))
        with net.create_extractor() as extractor:
            extractor.input("data", ncnn.Mat(picture).clone())
            return np.array(extractor.extract("out")[1])


with tempfile.TemporaryDirectory() as scratch:
    Path(scratch, "net.param").write_text(LAYERS)
    np.concatenate(weights).astype("f4").tofile(Path(scratch, "net.bin"))
    np.testing.assert_allclose(infer(Path(scratch), True), infer(Path(scratch), False), atol=5e-3)
print("the results agree")
