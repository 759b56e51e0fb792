"""Gives each of a program's regions the memory that a dispatch has for it."""

from typing import NamedTuple, get_args

import numpy as np

from shadergen.base.errors import ArgumentError
from shadergen.emulator._interface import (
    BINDING,
    EXCUSES_ALL,
    EXCUSES_READS,
    FLOAT,
    IS_ADDRESSED,
    IS_WRITTEN,
    SIGNED,
    SNORM,
    TEXTURE,
    UNORM,
    UNSIGNED,
    Binding,
)
from shadergen.emulator._options import Robust
from shadergen.emulator._resources import AddressMode, Descriptor, Dispatch, Resource, Sampler, Storage
from shadergen.emulator.translate import Program, Region

_NO_TEXTURE = bytes(TEXTURE.size)
_ADDRESS_MODES = get_args(AddressMode)


class Bound(NamedTuple):
    """One of the interpreter's regions. An array of descriptors has one of its own, and one for each element."""

    region: Region
    resource: Resource | None = None
    address: int = 0  # of the resource's data


class Bindings:
    """It keeps alive all that its tables point to."""

    def __init__(self, program: Program, dispatch: Dispatch, robust: Robust) -> None:
        self._robust = robust
        self.bound: list[Bound] = []
        self.table = bytearray()  # of native/interface.h's Binding
        self._textures = [_NO_TEXTURE]
        self._addresses: dict[Storage, tuple[int, int]] = {}
        self._first_regions: dict[Resource, int] = {}
        elements: list[tuple[Region, Descriptor]] = []
        shared: dict[int, int] = {}  # the number of each variable's memory; all blocks overlay one another
        for region in program.regions:
            descriptors = dispatch.bindings.get(region.slot, ())[: region.count or None]
            if region.kind == "shared" and region.layout:
                number = shared.setdefault(0 if region.is_block else region.variable, len(shared))
                binding = Binding(size=region.layout.extent, flags=region.flags, grain=region.grain, number=number)
                self._add(Bound(region), binding)
            elif region.kind == "push" and region.layout:
                self._add_descriptor(region, _push_constants(dispatch, region.layout.extent))
            elif region.kind == "table":
                self._add_descriptor(region, Resource("", Storage(np.frombuffer(region.data, np.uint8))))
            elif region.kind == "none":
                self._add_descriptor(region, None)
            elif not any(descriptors):
                raise ArgumentError("nothing is bound to set {}, binding {}".format(*region.slot))
            elif region.count is None:
                self._add_descriptor(region, descriptors[0])
            else:
                first = len(program.regions) + len(elements)
                self._add(Bound(region), Binding(first_element=first, element_count=len(descriptors)))
                elements += [(region, descriptor) for descriptor in descriptors]
        for region, descriptor in elements:
            self._add_descriptor(region, descriptor)
        if program.addressed:
            for number in sorted(dispatch.addressed):
                self._add_descriptor(program.addressed, dispatch.addressed[number], number)
        self.textures = b"".join(self._textures)

    def _add(self, bound: Bound, binding: Binding) -> None:
        self.bound.append(bound)
        self.table += BINDING.pack(*binding)

    def _add_descriptor(self, region: Region, descriptor: Descriptor, number: int = 0) -> None:
        texture, flags, grain = 0, region.flags, region.grain
        if descriptor and region.kind in ("image", "sampler"):
            texture = len(self._textures)
            self._textures.append(_texture(descriptor))
        if not isinstance(descriptor, Resource) or region.kind == "sampler":
            return self._add(Bound(region), Binding(texture=texture))
        storage, offset = descriptor.storage, descriptor.offset
        if not 0 <= offset <= offset + descriptor.size <= storage.data.size:
            raise ArgumentError(f"{descriptor.name} passes the end of its memory")
        if flags & IS_WRITTEN and region.kind != "addressed" and not storage.data.flags.writeable:
            raise ArgumentError(f"the shader writes to {descriptor.name}, which is read-only")
        if descriptor.format:
            grain |= descriptor.format.dtype.itemsize
        flags |= IS_ADDRESSED * (region.kind == "addressed") | _excuses(region, self._robust)
        data, defined = self._addresses.get(storage) or self._addresses.setdefault(storage, _addresses(storage))
        data, defined = data + offset, defined and defined + offset
        first = self._first_regions.setdefault(descriptor, len(self.bound))
        binding = Binding(data, defined, descriptor.size, flags, grain, number, texture=texture, descriptor=first)
        return self._add(Bound(region, descriptor, data), binding)

    def flags(self, number: int) -> int:
        """As the interpreter has left them."""
        return Binding._make(BINDING.unpack_from(self.table, number * BINDING.size)).flags


def _excuses(region: Region, robust: Robust) -> int:
    reads = writes = robust.images and region.kind == "image"
    if region.is_robust:
        reads, writes = (region.is_uniform and robust.uniforms) or (robust.reads, robust.writes)
    return EXCUSES_READS * reads | EXCUSES_ALL * writes


def _addresses(storage: Storage) -> tuple[int, int]:
    data, defined = storage.data, storage.defined
    if not data.flags.c_contiguous or not (
        defined is None or (defined.flags.c_contiguous and defined.size == data.size)
    ):
        raise ArgumentError("the emulator's memory must be contiguous, with a byte of marks for each byte of data")
    return data.ctypes.data, 0 if defined is None else defined.ctypes.data


def _push_constants(dispatch: Dispatch, size: int) -> Resource:
    """Those that were not given are undefined."""
    if size > 1 << 16:
        raise ArgumentError(f"no GPU has {size:,} bytes of push constants")
    storage = Storage(np.frombuffer(dispatch.push.ljust(size, b"\0"), np.uint8))
    if len(dispatch.push) < size or dispatch.push_defined:
        defined = dispatch.push_defined or b"\xff" * len(dispatch.push)
        storage.defined = np.frombuffer(defined.ljust(storage.data.size, b"\0"), np.uint8)
    return Resource("the push constants", storage, members=dispatch.push_members)


def _texture(descriptor: Resource | Sampler) -> bytes:
    sampler = descriptor if isinstance(descriptor, Sampler) else descriptor.sampler or Sampler()
    image = [0] * 10
    if isinstance(descriptor, Resource) and (format := descriptor.format):
        encodings = {"u": UNORM, "i": SNORM} if format.normalized else {"u": UNSIGNED, "i": SIGNED, "f": FLOAT}
        extent = (*descriptor.extent, 1, 1, 1)[:3]
        image = [encodings[format.scalar[0]], format.dtype.itemsize, format.channels, *extent]
        image += map("rgba01".index, descriptor.swizzle)
    modes = map(_ADDRESS_MODES.index, sampler.address_modes)
    return TEXTURE.pack(*image, sampler.linear, sampler.normalized, *modes, *sampler.border)
