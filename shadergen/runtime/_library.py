"""A manifest, opened on a device."""

import os
import weakref
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from shadergen import manifest as manifests
from shadergen.arguments import ConstantKey, Specialization, constant_keys, specialize, unrunnable
from shadergen.base.errors import ArgumentError, DeviceError, SelectionError, suggest
from shadergen.manifest import Variant, read_module
from shadergen.runtime._device import Device, target_of
from shadergen.runtime._kernel import Kernel
from shadergen.targets import TUNING_FILE, read_winners, select, tuned_names, unmet_requirements


class Library:
    """Made by `load`. Pipelines are created when `kernel` first asks for them."""

    def __init__(self, path: str | os.PathLike[str], device: Device | int | str | None = None) -> None:
        path = Path(path).absolute()
        path = path / "manifest.json" if path.is_dir() else path
        self.manifest = manifests.read(path)
        self._folder = path.parent
        self._winners = read_winners(self._folder / TUNING_FILE)
        self._by_kernel: dict[str, list[Variant]] = defaultdict(list)
        for variant in self.manifest.variants:
            self._by_kernel[variant.kernel].append(variant)
        self._kernels: dict[str, Kernel] = {}
        self._by_request: dict[str, Kernel] = {}
        self._chosen: dict[str, Variant] = {}  # by request, for `chosen_variant`
        self._open, self._owns_device = True, not isinstance(device, Device)
        if not isinstance(device, Device):
            device = Device(device, robust=any(variant.robust for variant in self.manifest.variants))
        self.device: Device = device

    def kernel(self, name: str, /, *, shape_class: str | None = None, **keywords: Any) -> Kernel:
        """The best variant of the kernel `name` for this device. A variant's name gives that variant.

        Keywords pin axes and constants, and set any constant that the kernel file does not fix.
        `constants={0: 64}` sets them by id.
        """
        return self._cached_kernel(name, None, shape_class, keywords)

    def _cached_kernel(
        self, name: str, among: list[Variant] | None, shape_class: str | None, keywords: dict[str, Any]
    ) -> Kernel:
        request = repr((name, among is None, shape_class, keywords))
        with self.device._context.lock:
            if not self._open:
                raise DeviceError("the library is closed")
            if request not in self._by_request:
                self._by_request[request] = self._create(self._select(name, among, shape_class, keywords))
            return self._by_request[request]

    def _select(
        self, name: str, among: list[Variant] | None, shape_class: str | None, keywords: dict[str, Any]
    ) -> Specialization:
        manifest, target = self.manifest, target_of(self.device)
        variants = among or self._by_kernel.get(name) or [v for v in manifest.variants if v.name == name]
        if not variants:
            for skipped in manifest.skipped:
                if name in (skipped.name, skipped.kernel):
                    raise SelectionError(f"{name} was left out of this build: {skipped.reason}")
            names = [*self._by_kernel, *(variant.name for variant in manifest.variants)]
            raise SelectionError(f"no kernel or variant is named {name!r}", hint=suggest(name, names))
        if all(reasons := [unrunnable(manifest, variant) for variant in variants]):
            raise SelectionError(f"the runtime cannot run {name}: {reasons[0]}")
        known = constant_keys(manifest, self._by_kernel[variants[0].kernel])
        pinned, given = self._split(variants, keywords, known)

        def specialized(variant: Variant) -> Specialization:
            return specialize(manifest, variant, given, partial(read_module, self._folder, variant), known)

        def tuned(matching: list[Variant]) -> list[str]:
            return tuned_names(self._winners, target, shape_class, matching)

        def unmet(variant: Variant) -> list[str]:
            return unmet_requirements(*specialized(variant)[:2], target)

        return specialized(select(manifest, variants, pinned, target, shape_class, tuned, unmet))

    def _split(
        self, variants: list[Variant], keywords: dict[str, Any], known: frozenset[ConstantKey]
    ) -> tuple[dict[str, Any], dict[ConstantKey, Any]]:
        """The keywords that choose among variants, and the constants that the host sets."""
        manifest, everything = self.manifest, dict[Any, Any](keywords)
        kernel = variants[0].kernel
        fixed = {name for v in variants for name in (*v.axes, *v.constants)} - set(manifest.kernels[kernel].settable)
        if "constants" in keywords and "constants" not in (*fixed, *known):
            if not isinstance(by_id := everything.pop("constants"), Mapping):
                raise ArgumentError(f"constants must map ids or names to values, not be a {type(by_id).__name__}")
            names = {
                c.id: c.name for v in variants for c in manifest.interfaces[v.interface].constants if c.name in fixed
            }
            everything |= {names.get(key, key): value for key, value in by_id.items()}
        for key in everything:
            if isinstance(key, str) and key not in fixed and key not in known:
                hint = suggest(key, sorted(fixed | {name for name in known if isinstance(name, str)}))
                raise SelectionError(f"{kernel} has no axis or constant {key!r}", hint=hint)
        pinned = {key: value for key, value in everything.items() if key in fixed}
        return pinned, {key: value for key, value in everything.items() if key not in fixed}

    def _create(self, chosen: Specialization) -> Kernel:
        manifest, variant, constants = chosen
        if (key := repr((variant.name, sorted(constants.items())))) not in self._kernels:
            spirv = read_module(self._folder, variant)
            kernel = self._kernels[key] = Kernel(self.device, manifest, variant, spirv, constants)
            kernel._with_constants = partial(_with_constants, weakref.ref(self), variant, constants)
        return self._kernels[key]

    def close(self) -> None:
        """Free the pipelines, and the device unless the caller supplied it."""
        with self.device._context.lock:
            self._open = False
            for kernel in self._kernels.values():
                kernel._close()
        if self._owns_device:
            self.device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def chosen_variant(lib: Library, name: str, /, **keywords: Any) -> Variant:
    """The variant that `lib.kernel` would give. No pipeline is made."""
    if (request := repr((name, keywords))) not in lib._chosen:
        lib._chosen[request] = lib._select(name, None, None, keywords).variant
    return lib._chosen[request]


def _with_constants(
    library: "weakref.ref[Library]", variant: Variant, earlier: Mapping[int, Any], given: Any
) -> Kernel:
    """The same variant with these constants as well. The library is held weakly, as a cycle would delay freeing it."""
    if not (lib := library()):
        raise DeviceError("a call with `constants` needs the kernel's library", hint="keep what `load` returned")
    if isinstance(given, Mapping):
        ids = {c.name: c.id for c in lib.manifest.interfaces[variant.interface].constants}
        given = {**earlier, **{ids.get(key, key): value for key, value in given.items()}}
    among = [v for v in lib._by_kernel[variant.kernel] if v.name == variant.name]
    return lib._cached_kernel(variant.name, among, None, {"constants": given})


def load(path: str | os.PathLike[str], device: Device | int | str | None = None) -> Library:
    """Open a manifest, or the build folder that holds one. `device` is a Device, or a selector for one."""
    return Library(path, device)
