"""Texel buffers, arrays of descriptors and separate samplers, in the runtime and in cases."""

import os

import numpy as np
import pytest
from projects import python, validation_layer

from shadergen import ArgumentError, Project
from shadergen.runtime import load

HEAD = "#version 450\n#extension GL_EXT_nonuniform_qualifier : require\nlayout(local_size_x = 4) in;\n#define i gl_GlobalInvocationID.x\n"
OUT = "layout(binding = 1) writeonly buffer D { float dst[]; };"
SHADERS = {
    "texels": """layout(binding = 0) uniform samplerBuffer src; layout(binding = 1, r32f) uniform writeonly imageBuffer dst;
        void main() { imageStore(dst, int(i), texelFetch(src, int(i)).gggg * 255.0); }""",
    "pair": """layout(binding = 0) buffer B { float values[]; } both[2];
        void main() { both[1].values[i] = both[0].values[i] + both[0].values.length(); }""",
    "open": OUT + """layout(binding = 0) readonly buffer B { float values[]; } src[]; layout(push_constant) uniform P { uint n; };
        void main() { float sum = 0.0; for (uint k = 0u; k < n; ++k) sum += src[k].values[i]; dst[i] = sum; }""",
    "sized": OUT + """layout(constant_id = 0) const int N = 1; layout(binding = 0) readonly buffer B { float values[]; } src[N];
        void main() { float sum = 0.0; for (int k = 0; k < N; ++k) sum += src[k].values[i]; dst[i] = sum; }""",
    "separate": OUT + """layout(binding = 0) uniform texture2D src[2]; layout(binding = 2) uniform sampler nearest;
        void main() { dst[i] = textureLod(sampler2D(src[1], nearest), vec2(0.9, 2.0), 0.0).r + float(i); }""",
}  # fmt: skip
CASES = {
    "texels": '{"src": np.arange(16, dtype="u1").reshape(4, 4)}, {"dst": 4 * x + 1}',
    "pair": '{"both[0]": np.arange(6, dtype="f4")}, {"both[1]": x + 6}',
    "open": '{"src": [x, x, np.ones(9, "f4")], "n": 3}, {"dst": 2 * x + 1}',
    "sized": '{"src": [x, x, x]}, {"dst": 3 * x}, constants={"N": 3}',
    "separate": '{"src": [np.ones((1, 1), "f4"), x.reshape(2, 2)]}, {"dst": x + 3}',
}
X = np.arange(4, dtype=np.float32)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("descriptors")
    (folder / "templates").mkdir()
    for name, text in SHADERS.items():
        head = "import numpy as np\nfrom shadergen.verify import Case\nx = np.arange(4, dtype='f4')\n"
        (folder / f"templates/{name}.py").write_text(
            f"{head}def cases(variant, rng): yield Case('c', 4, {CASES[name]})"
        )
        (folder / f"templates/{name}.comp").write_text(HEAD + text)
        (folder / f"templates/{name}.toml").write_text("")
    Project(folder).build()
    return folder


def calls_give_their_results(lib):
    y, held = np.zeros(4, "f4"), lib.device.array(np.zeros((2, 64), "f4"))
    lib.kernel("texels")(4, src=np.arange(16, dtype="u1").reshape(4, 4), dst=held[1])
    np.testing.assert_allclose(held.numpy()[:, :4], [0 * X, 4 * X + 1], rtol=1e-6)
    lib.kernel("pair")(4, both=[X.copy(), y])
    assert y.tolist() == [4, 5, 6, 7]
    for count in (1, 3, 2):
        lib.kernel("open")(4, src=[X] * count, n=count, dst=y)
        assert y.tolist() == (count * X).tolist()
        lib.kernel("sized", constants={"N": count})(4, src=[X + 1] * count, dst=y)
        assert y.tolist() == (count * (X + 1)).tolist()
    lib.kernel("separate")(4, src=[np.ones((1, 1), "f4"), X.reshape(2, 2)], dst=y)
    assert y.tolist() == [3, 4, 5, 6]


def test_calls_give_their_results_and_are_clean_under_the_validation_layer(root):
    script = f"import test_descriptors as t; t.calls_give_their_results(t.load({str(root / 'build')!r})); print('done')"
    ran = python(script, env=validation_layer() | {"PYTHONPATH": os.path.dirname(__file__)})
    assert (ran.stdout, ran.stderr) == ("done\n", "")


def test_calls_give_their_results_on_an_emulated_device(root):
    with load(root / "build", "emulated:nvidia") as lib:
        calls_give_their_results(lib)


def test_a_wrong_number_of_descriptors_is_refused(root, device):
    with load(root / "build", device) as lib:
        for both, message in ([X], r"missing values\[1\]"), ([X] * 3, "2 descriptors, not 3"), (X, "takes a list"):
            with pytest.raises(ArgumentError, match=message):
                lib.kernel("pair")(4, both=both)
        with pytest.raises(ArgumentError, match=r"missing values\[2\]"):
            lib.kernel("sized", constants={"N": 3})(4, src=[X, X], dst=X.copy())
        with pytest.raises(ArgumentError, match="is a texel buffer, so its shape"):
            lib.kernel("texels")(4, src=np.zeros((4, 3), "f4"), dst=X.copy())


def test_the_manifest_counts_descriptors_by_the_kernel_files_constants(project):
    project.kernel("constants.N = [2, 5]", HEAD + SHADERS["sized"])
    project.run("build")
    manifest = project.manifest()
    assert [manifest.interfaces[variant.interface].bindings[0].count for variant in manifest.variants] == [2, 5]


def test_cases_take_them(root):
    result = Project(root).verify()
    assert all(variant.was_emulated for variant in result.variants)
    assert {variant.name: variant.status for variant in result.variants} == dict.fromkeys(SHADERS, "passed")
