"""A manifest, opened on a device."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

from shadergen import manifest as manifests
from shadergen._errors import DeviceError, SelectionError, suggest
from shadergen.manifest import Variant
from shadergen.runtime._arguments import constants_for, unrunnable
from shadergen.runtime._device import Device
from shadergen.runtime._kernel import Kernel
from shadergen.targets._select import select
from shadergen.targets._tuned import FILE_NAME, read_winners, tuned_names


class Library:
    """Made by `load`. Pipelines are created when `kernel` first asks for them."""

    def __init__(self, path: str | os.PathLike[str], device: Device | int | str | None = None) -> None:
        path = Path(path).absolute()
        path = path / "manifest.json" if path.is_dir() else path
        self.manifest = manifests.read(path)
        self._folder = path.parent
        self._winners = read_winners(self._folder / FILE_NAME)
        self._by_kernel: dict[str, list[Variant]] = defaultdict(list)
        for variant in self.manifest.variants:
            self._by_kernel[variant.kernel].append(variant)
        self._kernels: dict[str, Kernel] = {}
        self._answers: dict[str, Kernel] = {}
        self._open, self._owns_device = True, not isinstance(device, Device)
        self.device = device if isinstance(device, Device) else Device(device)

    def kernel(self, name: str, /, *, shape_class: str | None = None, **keywords: Any) -> Kernel:
        """The best variant of the kernel `name` for this device. A variant's name gives that variant.

        Keywords pin axes and constants, and set the constants that are the caller's.
        """
        question = repr((name, shape_class, keywords))
        with self.device._context.lock:
            if not self._open:
                raise DeviceError("the library is closed")
            if question not in self._answers:
                self._answers[question] = self._create(self._select(name, shape_class, keywords), keywords)
            return self._answers[question]

    def _select(self, name: str, shape_class: str | None, keywords: dict[str, Any]) -> Variant:
        manifest, target = self.manifest, self.device._target
        variants = self._by_kernel.get(name) or [v for v in manifest.variants if v.name == name]
        if not variants:
            for skipped in manifest.skipped:
                if name in (skipped.name, skipped.kernel):
                    raise SelectionError(f"{name} was left out of this build: {skipped.reason}")
            known = [*self._by_kernel, *(variant.name for variant in manifest.variants)]
            raise SelectionError(f"no kernel or variant is named {name!r}", hint=suggest(name, known))
        if all(reasons := [unrunnable(manifest, variant) for variant in variants]):
            raise SelectionError(f"the runtime cannot run {name}: {reasons[0]}")
        return select(
            manifest,
            variants,
            keywords,
            target,
            shape_class,
            lambda matching: tuned_names(self._winners, target, shape_class, matching),
        )

    def _create(self, variant: Variant, keywords: dict[str, Any]) -> Kernel:
        settable = self.manifest.kernels[variant.kernel].settable
        constants = constants_for(self.manifest, variant, {k: v for k, v in keywords.items() if k in settable})
        if (key := repr((variant.name, constants))) not in self._kernels:
            spirv = manifests._read_module(self._folder, variant)
            self._kernels[key] = Kernel(self.device, self.manifest, variant, spirv, constants)
        return self._kernels[key]

    def close(self) -> None:
        """Free the pipelines, and the device unless the caller supplied it."""
        with self.device._context.lock:
            self._open = False
            for kernel in self._kernels.values():
                kernel._pipeline.owner.close()
        if self._owns_device:
            self.device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(path: str | os.PathLike[str], device: Device | int | str | None = None) -> Library:
    """Open a manifest, or the build folder that holds one. `device` is a Device, or a selector for one."""
    return Library(path, device)
