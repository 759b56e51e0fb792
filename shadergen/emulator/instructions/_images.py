"""Images of one mip level: fetching, loading, storing, sizes, and sampling of the nearest texel."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from shadergen.arguments import ImageFormat
from shadergen.emulator._lanes import Mask
from shadergen.emulator._layouts import repeated, scalar_layout
from shadergen.emulator._lowering import Lowering, lowers
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._pointers import Allocation, Pointer
from shadergen.emulator._values import Array, DType, Value, data_of, merge, parts, signed, unsigned
from shadergen.emulator.instructions._access import Place, reach_of
from shadergen.emulator.instructions._conversions import decoder, encoder, strictly
from shadergen.emulator.instructions._operations import Compute
from shadergen.spirv import Instruction, flag_operands

# Of ImageOperands.
_LOD, _CONSTANT_OFFSET, _OFFSET, _AVAILABLE, _VISIBLE, _NON_PRIVATE = 0x2, 0x8, 0x10, 0x100, 0x200, 0x400


def _layout(image: Allocation) -> tuple[ImageFormat, tuple[int, ...]]:
    assert image.resource and image.resource.format
    return image.resource.format, image.resource.extent


def _texel(
    m: Machine, site: int, verb: str, image: Allocation, position: Sequence[Array]
) -> tuple[Pointer, Mask | None]:
    """A pointer that is safe in every lane, and the lanes whose position is inside. It may end with a mip level."""
    format, extent = _layout(image)
    outside, offsets, stride = np.False_, np.intp(0), format.channels * format.dtype.itemsize
    for coordinate, size in zip(position, (*extent, 1), strict=False):
        outside = outside | (unsigned(coordinate) >= size)
        offsets, stride = offsets + coordinate.astype(np.intp) * stride, stride * size
    if m.mask.any(outside):
        m.announce.stray_texel(site, m.mask, verb, image, tuple(position), outside)
    offsets = offsets * ~outside
    pointer = Pointer(image, image.start, offsets) if offsets.ndim else Pointer(image, image.start + int(offsets))
    return pointer, m.mask.split(outside)[1]


def _position(v: list[Value], m: Machine, i: Instruction, flags: dict[int, tuple[int, ...]]) -> list[Array]:
    extent = _layout(v[i.args[0]])[1]
    position = [m.deciding(part, i.site, "an address") for part in parts(v[i.args[1]])[: len(extent)]]
    is_sampled = i.op == "OpImageSampleExplicitLod"
    if is_sampled:
        scaled = (
            np.floor(np.fmin(np.fmax(x * size, -(2**24)), 2**24)) for x, size in zip(position, extent, strict=True)
        )
        position = [x.astype(np.int32) for x in scaled]
    for id in (*flags.get(_CONSTANT_OFFSET, ()), *flags.get(_OFFSET, ())):
        position = [signed(x) + signed(data_of(by)) for x, by in zip(position, parts(v[id]), strict=True)]
    if is_sampled:  # the sampler clamps to the edge
        return [np.clip(x, 0, size - 1) for x, size in zip(position, extent, strict=True)]
    return position + [m.deciding(v[id], i.site, "an address") for id in flags.get(_LOD, ())]


def _places(low: Lowering, i: Instruction, flags: dict[int, tuple[int, ...]]) -> Callable[[ImageFormat], Place]:
    """The format is the bound image's, as a module need not declare one."""

    @cache
    def place(format: ImageFormat) -> Place:
        layout = repeated(scalar_layout(format.dtype), format.channels, format.dtype.itemsize)
        return Place(
            i.site, layout, reach=reach_of(low, _NON_PRIVATE in flags, flags.get(_AVAILABLE) or flags.get(_VISIBLE))
        )

    return place


def _cast(site: int, dtype: DType) -> Compute:
    return strictly(site, lambda m, x: x.astype(dtype, copy=False))


@lowers("OpImageFetch", "OpImageRead", "OpImageSampleExplicitLod")
def _read(low: Lowering, i: Instruction) -> Step:
    flags, dtype, count = flag_operands("ImageOperands", i.args[2:]), low.dtype(i.result), low.types[i.type].count
    place, cast, missing = _places(low, i, flags), _cast(i.site, dtype), tuple(map(dtype.type, (0, 0, 0, 1)))
    decoders = cache(lambda format: decoder(low, i, format.dtype))

    def step(v: list[Value], m: Machine) -> Value:
        image, caller = v[i.args[0]], m.mask
        format, (pointer, inside) = _layout(image)[0], _texel(m, i.site, "reads", image, _position(v, m, i, flags))
        channels = place(format).zeros()
        if inside:
            m.mask = inside
            loaded = tuple(place(format).load(m, pointer))
            m.mask, channels = caller, loaded if inside is caller else merge(inside.bits, loaded, channels)
        if format.normalized or format.scalar == "f16":
            channels = tuple([decoders(format)(m, channel) for channel in channels])
        texel = (*[cast(m, channel) for channel in channels], *missing[len(channels) :])
        return texel[:count] if count else texel[0]

    return step


@lowers("OpImageWrite")
def _write(low: Lowering, i: Instruction) -> Step:
    flags = flag_operands("ImageOperands", i.args[3:])
    place = _places(low, i, flags)

    @cache
    def converter(format: ImageFormat) -> Compute:
        if format.normalized or format.scalar == "f16":
            return encoder(low, i, format.dtype)
        cast = _cast(i.site, format.dtype)
        if format.scalar[1:] == "32":
            return cast
        limits, what = np.iinfo(format.dtype), f"a texel value that does not fit the format {format.name}"
        return lambda m, x: m.undefine(cast(m, x), (data_of(x) < limits.min) | (data_of(x) > limits.max), i.site, what)

    def step(v: list[Value], m: Machine) -> None:
        image, caller = v[i.args[0]], m.mask
        format, (pointer, inside) = _layout(image)[0], _texel(m, i.site, "writes", image, _position(v, m, i, flags))
        if inside:
            m.mask = inside
            channels = parts(v[i.args[2]])[: format.channels]
            place(format).store(m, pointer, [converter(format)(m, channel) for channel in channels])
            m.mask = caller

    return step


@lowers("OpImageTexelPointer")
def _texel_pointer(low: Lowering, i: Instruction) -> Step:
    def step(v: list[Value], m: Machine) -> Pointer:
        image = v[i.args[0]]
        pointer, inside = _texel(m, i.site, "updates", image, _position(v, m, i, {}))
        if inside is m.mask:
            return pointer
        # The other lanes point past the end, so that an atomic leaves them out.
        offsets = np.where(inside.bits if inside else np.False_, pointer.offsets, image.end)
        return Pointer(image, 0, offsets, suspect=True)

    return step


@lowers("OpImageQuerySize", "OpImageQuerySizeLod")
def _size(low: Lowering, i: Instruction) -> Step:
    dtype = low.dtype(i.result)

    def step(v: list[Value], m: Machine) -> Value:
        size = [dtype.type(size) for size in _layout(v[i.args[0]])[1]]
        for id in i.args[1:]:
            size = [
                m.undefine(x, data_of(v[id]) != 0, i.site, "the size of a mip level that is not there") for x in size
            ]
        return tuple(size) if len(size) > 1 else size[0]

    return step


@lowers("OpImageQueryLevels")
def _levels(low: Lowering, i: Instruction) -> Step:
    one = low.dtype(i.result).type(1)
    return lambda v, m: one
