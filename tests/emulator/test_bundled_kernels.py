"""The bundled kernels give the same results emulated as on a real driver."""

import dataclasses
import itertools

import numpy as np
import pytest
from single import Dispatch, Shipped

from shadergen import manifest
from shadergen.emulator._dispatch import Settings
from shadergen.spec._project import builtin_project
from shadergen.targets._fit import misfits
from shadergen.targets._grid import workgroups
from shadergen.verify._cases_file import read_cases
from shadergen.verify._emulated import Emulated
from shadergen.verify._launch import prepare

FILES = builtin_project().kernel_files()


def without_ties(cases):
    rng = np.random.default_rng(0)
    for case in cases:
        whole = rng.integers(-127, 128, (case.args["src"].size // 32, 32))
        whole[:, 0] = 127  # so each value is its own code
        source = (whole / 8).astype(case.args["src"].dtype)
        yield dataclasses.replace(case, args={**case.args, "src": source})


@pytest.mark.parametrize("kernel", FILES)
def test_the_emulator_agrees_with_the_driver(driver, bundled_build, kernel):
    out = bundled_build(kernel)
    built = manifest.read(out / "manifest.json")
    variants = [v for v in built.variants if v.kernel == kernel and not built.needs[v.needs].matrices]
    variants = [v for v in variants if not misfits(built, v, driver.target)]
    compared = 0
    for n in np.random.default_rng(driver.width).permutation(len(variants))[:2]:
        variant, interface = variants[n], built.interfaces[variants[n].interface]
        spirv = manifest._read_module(out, variant)
        emulator = Emulated(built, variant, spirv, Settings(driver.width))
        cases = read_cases(FILES[kernel].with_suffix(".py"), variant, 0, "cases")
        if kernel == "quantize" and not driver.rounds_ties_to_even():
            cases = without_ties(cases)
        for case in itertools.islice(cases, 2):
            launch = prepare(built, variant, case)
            groups = workgroups(variant, launch.grid, (65535,) * 3)
            arrays = {slot.binding.binding: slot.initial for slot in launch.slots}
            arrays = [arrays.get(number, np.zeros(1)) for number in range(max(arrays) + 1)]
            native = driver.run(Dispatch(Shipped(spirv, interface), arrays, groups, launch.push, launch.constants))
            for slot, data in zip(launch.slots, next(emulator.run(launch)), strict=True):
                got, want = data.view(slot.initial.dtype), native[slot.binding.binding].reshape(-1)
                if slot.expect and got.dtype.kind == "f":  # sums may be fused or ordered otherwise
                    bound = 64 * np.finfo(got.dtype).eps if got.itemsize > 2 else 2 * np.finfo(got.dtype).eps
                    ordinary = np.abs(want[np.abs(want) < np.finfo(got.dtype).max]).max(initial=0)
                    np.testing.assert_allclose(got, want, rtol=bound, atol=bound * ordinary, err_msg=variant.name)
                elif slot.expect:
                    np.testing.assert_array_equal(got, want, variant.name)
                compared += bool(slot.expect)
    assert compared
