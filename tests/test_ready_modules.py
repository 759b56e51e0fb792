"""A module from any compiler can be a variant's shader."""

import pytest
from projects import glslc, shader


@pytest.fixture
def modules(project):
    project.write({"k.comp": shader("dst[0] = N + C;", "layout(constant_id = 0) const uint C = 0;")})
    made = {n: glslc(f"-DN={n}u", "k.comp") for n in (1, 2)}
    project.write({f"templates/k_{n}.spv": module for n, module in made.items()})
    return made


def test_a_ready_module_is_a_kernel(project):
    project.write({"k.comp": shader("dst[1] = 1u;")})
    module = glslc("-g", "k.comp")
    project.kernel('template = "../k.spv"', cases='yield Case("a", 1, outputs={"dst": (1, "u4")})')
    project.write({"k.spv": module})
    assert "k.comp:5: error: out of bounds" in project.run("verify", "--emulate", status=1).out
    assert project.modules() == {"k": module}
    project.write({"k.spv": module[:-5]})
    assert "k.spv: error: not a SPIR-V module" in project.run("build", status=1).err


@pytest.mark.parametrize(
    "keys",
    [
        'template = "k_{{ n }}.spv"\naxes.n = [1, 2]',
        'variants = [{ name = "k_n1", template = "k_1.spv" }, { name = "k_n2", template = "k_2.spv" }]',
    ],
)
def test_each_variant_names_its_own(project, modules, keys):
    project.write({"templates/k.toml": keys})
    project.run("build")
    assert project.modules() == {"k_n1": modules[1], "k_n2": modules[2]}
    project.write({"templates/k_2.spv": modules[1]})
    project.run("build")
    assert project.modules()["k_n2"] == modules[1]
    (project / "templates/k_2.spv").unlink()
    assert (
        "k.toml:1: error: the kernel has no shader: there is no templates/k_2.spv" in project.run("build", status=1).err
    )


@pytest.mark.parametrize(
    "keys", ["axes.n = [1, 2]", 'variants = [{ name = "a", defines = { n = 1 } }, { name = "b", defines = { n = 2 } }]']
)
def test_values_that_cannot_reach_the_module_are_refused(project, modules, keys):
    project.write({"templates/k.toml": f'template = "k_1.spv"\n{keys}'})
    assert "k.toml:2: error: n has no effect on the ready module k_1.spv" in project.run("build", status=1).err


def test_an_axis_may_set_a_constant_or_the_subgroup_size(project, modules):
    project.write(
        {"templates/k.toml": 'template = "k_1.spv"\naxes = { n = [1, 2], wave = [0, 32] }\nconstants.C = "n * 10"'}
    )
    project.run("build")
    assert [(v.constants["C"], v.wave, v.defines) for v in project.manifest().variants] == [
        (c, w, {}) for c in (10, 20) for w in (0, 32)
    ]
