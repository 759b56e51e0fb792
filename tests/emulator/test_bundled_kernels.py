"""The bundled kernels give the same results emulated as on a real driver."""

import dataclasses
import itertools

import numpy as np
import pytest
from single import Dispatch, Shipped, checked

from shadergen import manifest
from shadergen.manifest import only_variant, read_module
from shadergen.spec import builtin_layout
from shadergen.targets import unmet_requirements
from shadergen.verify import CaseSource

FILES = builtin_layout().kernel_files()


def without_ties(cases):
    rng = np.random.default_rng(0)
    for case in cases:
        values = given = case.args["src"]
        if given.dtype == np.uint32:  # the fused product takes the floats' bits
            values = given.view(np.float16 if case.constants.get("F16_SOURCE") else np.float32)
        whole = rng.integers(-127, 128, (values.size // 32, 32))
        whole[:, 0] = 127  # so each value is its own code
        source = (whole / 8).astype(values.dtype).view(given.dtype)
        yield dataclasses.replace(case, args={**case.args, "src": source})


@pytest.mark.parametrize("kernel", FILES)
@pytest.mark.slow
def test_the_emulator_agrees_with_the_driver(driver, bundled_build, kernel):
    out = bundled_build(kernel)
    built = manifest.read(out / "manifest.json")
    variants = [v for v in built.variants if v.kernel == kernel and not built.needs[v.needs].matrices]
    variants = [v for v in variants if not unmet_requirements(built, v, driver.target)]
    compared = 0
    for n in np.random.default_rng(driver.width).permutation(len(variants))[:2]:
        variant, interface = variants[n], built.interfaces[variants[n].interface]
        spirv = read_module(out, variant)
        source = CaseSource(only_variant(built, variant), out, FILES[kernel].with_suffix(".py"), 0)
        cases = source.cases("cases")
        if kernel in ("quantize", "matmul_q_fused") and not driver.rounds_ties_to_even():
            cases = without_ties(cases)
        for case in itertools.islice(cases, 2):
            plan = source.plan(case, spirv)
            arrays = {slot.binding.binding: slot.initial for slot in plan.slots}
            arrays = [arrays.get(number, np.zeros(1)) for number in range(max(arrays) + 1)]
            dispatch = Dispatch(
                Shipped(spirv, interface),
                arrays,
                plan.groups((65535,) * 3),
                plan.dispatch.push,
                plan.dispatch.constants,
            )
            native, (ours, _) = driver.run(dispatch), checked(dispatch, driver.width)
            for slot in plan.slots:
                got, want = ours[slot.binding.binding].reshape(-1), native[slot.binding.binding].reshape(-1)
                if slot.expect and got.dtype.kind == "f":  # sums may be fused or ordered otherwise
                    bound = 64 * np.finfo(got.dtype).eps if got.itemsize > 2 else 2 * np.finfo(got.dtype).eps
                    ordinary = np.abs(want[np.abs(want) < np.finfo(got.dtype).max]).max(initial=0)
                    np.testing.assert_allclose(got, want, rtol=bound, atol=bound * ordinary, err_msg=variant.name)
                elif slot.expect:
                    np.testing.assert_array_equal(got, want, variant.name)
                compared += bool(slot.expect)
    assert compared
