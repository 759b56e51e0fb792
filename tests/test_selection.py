"""Which variant fits a target and which one the runtime picks, from profiles and by property."""

import copy
import json

import msgspec
import pytest
from hypothesis import given, settings, strategies as st
from profiles import PROFILE
from projects import ROOT, shader

from shadergen import ArgumentError, SelectionError, manifest
from shadergen.manifest import Interface, Manifest, Matrix, Needs, Rules, Toolchain, Variant, VendorRule
from shadergen.targets._fit import unmet_requirements
from shadergen.targets._grid import workgroups
from shadergen.targets._profile import builtin_names, read_profile
from shadergen.targets._select import best, ranked, requests, select

seeded = settings(derandomize=True, max_examples=150, deadline=None)
REAL_PROFILES = sorted((ROOT.parent / "shared/profiles").glob("*.json"))
KERNEL = """
    where = ["fp64 or not EXACT"]
    tunable = ["block", "fp64"]
    [axes]
    mode = ["a", "b"]
    block = [512, 256, 48]
    wave = [32, 64, 0]
    fp64 = [false, true]
    [constants.EXACT]
    id = 1
    default = false
    vendors = { amd = true }
    [prefer.small]
    block = [48]
"""
GLSL = shader(
    "dst[0] = {{ 'uint(double(dst[1]) / 3.0lf)' if fp64 else '1u' }};",
    "layout(constant_id = 1) const bool EXACT = false;",
    "{{ block }}",
)


def variant(name="v", **fields):
    given = {"kernel": "k", "axes": {}, "constants": {}, "spirv": "m", "sha256": "", "interface": "i", "needs": "n"}
    return Variant(name, **given | {"local_size": (64, 1, 1), "shared_bytes": 0, "tile": (1, 1, 1), "wave": 0} | fields)


def holding(variants, rules=None, needs=None):
    return Manifest(
        1,
        Toolchain("", ""),
        {"k": rules or Rules()},
        {"i": Interface("comp", "main")},
        {"n": needs or Needs()},
        variants,
    )


def listed(project, profile, *flags):
    found = project.json("list-variants", "--axis", "mode=a", "--profile", profile, *flags)["variants"]
    return {v["name"]: v["reasons"] for v in found}, [v["name"] for v in found if v["selected"]]


def test_a_profile_says_what_runs_why_not_and_what_is_selected(project):
    project.kernel(KERNEL, GLSL)
    project.write({"gpu.json": json.dumps(PROFILE).encode("utf-16")})
    reasons, selected = listed(project, "gpu.json")
    assert selected == ["k_a_block256_wave64_fp64_exact"]
    assert "maxComputeWorkGroupInvocations is 256; needs 512" in reasons["k_a_block512_wave0_fp64_exact"]
    assert reasons["k_a_block256_wave32_fp64_exact"] == ["maxComputeWorkgroupSubgroups is 4; needs 8"]
    assert "a multiple of 32, not 48" in reasons["k_a_block48_wave32_fp64_exact"][0]
    assert listed(project, "gpu.json", "--shape-class", "small")[1] == ["k_a_block48_wave0_fp64_exact"]
    assert listed(project, "nvidia")[1] == ["k_a_block512_wave32_no_fp64_no_exact"]
    reasons, selected = listed(project, "apple")
    assert selected == ["k_a_block512_wave32_no_fp64_no_exact"]
    assert "none can be requested" in reasons["k_a_block512_wave64_no_fp64_no_exact"][0]
    live = project.json("list-variants", "--device", "cpu")
    assert "llvmpipe" in live["device"]
    assert [v["name"] for v in live["variants"] if v["selected"]] == [
        f"k_{m}_block512_wave0_no_fp64_no_exact" for m in "ab"
    ]


def test_several_profiles_stand_side_by_side_and_name_what_none_selects(project):
    toml = 'tunable = ["block"]\naxes.block = [1024, 256, 128, 64, 32]\nprefer.small.block = [32]'
    project.kernel(toml, shader(local_size="{{ block }}"))
    profiles = "--profile", "nvidia", "--profile", "minimum"
    found = project.json("list-variants", *profiles)
    assert found["never_selected"] == ["k_block256", "k_block64"]
    for profile in found["devices"]:
        alone = project.json("list-variants", "--profile", profile)["variants"]
        assert alone == [
            {key: v[key] for key in ("name", "kernel", "axes", "constants")} | v["profiles"][profile]
            for v in found["variants"]
        ]
    out = project.run("list-variants", *profiles).out
    assert [" ".join(line.split()) for line in out.splitlines()[:6]] == [
        "k block nvidia minimum",
        "k_block1024 1024 selected no",
        "k_block256 256 runs no",
        "k_block128 128 runs selected",
        "k_block64 64 runs runs",
        "k_block32 32 selected for small selected for small",
    ]
    assert "needs 1024" in out and "none of these profiles:\n  k_block256\n  k_block64\n" in out
    assert len(project.json("list-variants", *profiles, "--shape-class", "small")["never_selected"]) == 4
    assert project.json("list-variants", *profiles, "k_block64", "k_block128")["never_selected"] == ["k_block64"]


def test_a_variant_that_the_hosts_constants_may_call_for_counts_as_selected(project):
    declarations = "layout(constant_id = 0) const uint N = 4; shared uint tile[{{ size }}];"
    toml = """
        tunable = ["size"]
        axes.size = ["N", "8", "4"]
        constants.N = { default = 4 }
    """
    project.kernel(toml, shader("tile[dst[1]] = N; dst[0] = tile[dst[2]];", declarations))
    assert project.json("list-variants", "--profile", "nvidia", "--profile", "mali")["never_selected"] == ["k_4"]


def test_a_build_can_require_a_profile_or_keep_only_what_it_runs(project):
    project.kernel(KERNEL.replace('"fp64 or not EXACT"', '"fp64 or not EXACT", "mode == \'a\' or block > 48"'), GLSL)
    project.run("build", "--require-profile", "nvidia")
    for flags in ([], ["--profile", "minimum"]):
        err = project.run("build", "--require-profile", "minimum", *flags, status=1).err
        assert "k with mode=b" in err
        assert "mode=a" not in err
    assert project.json("build", "--profile", "minimum")["modules"] == 1
    assert [v.name for v in project.manifest().variants] == ["k_a_block48_wave0_no_fp64_no_exact"]
    assert len(list((project / "build/modules").iterdir())) == 1


@pytest.mark.parametrize(
    ("member", "cores"), [("shaderSMCount", 60), ("activeComputeUnitCount", 60), ("shaderCoreCount", 60), ("other", 0)]
)
def test_a_target_has_the_core_count_that_its_vendor_tells(tmp_path, member, cores):
    document = copy.deepcopy(PROFILE)
    document["capabilities"]["device"]["properties"]["Cores"] = {member: 60}
    (tmp_path / "p.json").write_text(json.dumps(document))
    assert read_profile(f"{tmp_path}/p.json").cores == cores


def test_profiles_build_on_one_another_and_alternatives_count_for_nothing(tmp_path):
    document = copy.deepcopy(PROFILE)
    document["capabilities"] |= {
        "more": {"properties": {"P": {"limits": {"maxComputeWorkGroupSize": [128, 512, 64]}}}},
        "half": {"features": {"F": {"shaderFloat16": True}}},
    }
    document["profiles"]["VP_LATER"] = {
        "api-version": "1.3.0",
        "profiles": ["VP_TEST"],
        "capabilities": ["more", ["half", "more"]],
    }
    (tmp_path / "p.json").write_text(json.dumps(document))
    assert read_profile(f"{tmp_path}/p.json").vulkan == (1, 2)
    later = read_profile(f"{tmp_path}/p.json#VP_LATER")
    assert later.limits.maxComputeWorkGroupSize == (256, 512, 64)
    assert later.limits.maxComputeSharedMemorySize == 16384
    assert {"shaderFloat64", "shaderFloat16", "maintenance4"} & later.features == {"shaderFloat64", "maintenance4"}
    matrix = holding([], needs=Needs(matrices=(Matrix(16, 16, 16, "f16", "f16", "f32", "f32"),)))
    assert "a profile holds no matrix shapes" in unmet_requirements(matrix, variant(), later)[0]


def uncovered(built, target):
    groups = requests(built, built.variants).items()
    return [
        f"{kernel} {request}"
        for (kernel, request), group in groups
        if not best(built, ranked(built, group, target), target)
    ]


def test_every_bundled_kernel_fits_the_guaranteed_limits_for_each_type(bundled_build):
    built, minimum = manifest.read(bundled_build() / "manifest.json"), read_profile("minimum")
    assert all("f16" in gap for gap in uncovered(built, minimum))
    with_halves = msgspec.structs.replace(minimum, features=minimum.features | {"storageBuffer16BitAccess"})
    assert uncovered(built, with_halves) == []


@pytest.mark.parametrize("profile", [*builtin_names(), *REAL_PROFILES], ids=lambda p: getattr(p, "stem", p))
def test_the_bundled_kernels_cover_each_profile_that_has_their_storage(bundled_build, profile):
    built, target = manifest.read(bundled_build() / "manifest.json"), read_profile(str(profile))
    assert [
        gap for gap in uncovered(built, target) if "storageBuffer16BitAccess" in target.features or "f16" not in gap
    ] == []
    chosen = select(built, [v for v in built.variants if v.kernel == "quantize"], {"dtype": "f32"}, target)
    assert chosen.constants["RCP_D"] == (target.vendor == 0x1002 and "shaderFloat64" in target.features)


@seeded
@given(st.data())
def test_selection_takes_the_vendors_then_the_tuned_then_the_declared(data):
    blocks = data.draw(st.permutations([64, 512, 2048]))
    rules = Rules(
        {"block": blocks, "wave": [64, 32, 0], "V": [0, 1]}, ["block", "wave"], {"V": VendorRule(0, {0x1002: 1})}
    )
    points = st.tuples(*map(st.sampled_from, rules.values.values()))
    variants = [
        variant(str(p), axes={"block": p[0], "wave": p[1]}, constants={"V": p[2]}, local_size=(p[0], 1, 1), wave=p[1])
        for p in data.draw(st.lists(points, min_size=1, unique=True))
    ]
    name, tuned = data.draw(st.sampled_from(["nvidia", "amd-gcn"])), data.draw(st.sampled_from(variants)).name
    pinned = data.draw(st.sampled_from([{}, {"wave": 0}]))
    wave, own = (32, 0) if name == "nvidia" else (64, 1)
    fitting = [v for v in variants if v.local_size[0] <= 1024 and v.wave in ((0,) if pinned else (0, wave))]
    arguments = holding(variants, rules), variants, pinned, read_profile(name), None, lambda _: [tuned]
    if not fitting:
        with pytest.raises(SelectionError):
            select(*arguments)
        return
    fitting = [v for v in fitting if v.constants["V"] == own] or fitting
    fitting = [v for v in fitting if v.name == tuned] or fitting
    assert select(*arguments) == min(fitting, key=lambda v: (blocks.index(v.local_size[0]), not v.wave))


@seeded
@given(st.integers(1, 5000), st.integers(1, 9), st.integers(1, 40), st.sampled_from("xy"))
def test_a_folded_grid_covers_every_group_within_the_limits(items, tile, most, fold):
    axis, needed = "xy".index(fold), -(-items // tile)
    arguments = variant(tile=(tile, tile, 1), fold=fold), (1,) * axis + (items,), (most, most, most)
    if needed > most * most:
        with pytest.raises(ArgumentError, match=f"{needed} workgroups"):
            workgroups(*arguments)
        return
    groups = workgroups(*arguments)
    assert max(groups) <= most
    assert needed <= groups[axis] * groups[2] < needed + groups[2]
