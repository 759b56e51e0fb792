"""Takes other libraries' arrays, and the formats and sizes that arrays give to images."""

from typing import Any

import numpy as np

from shadergen.arguments._formats import IMAGE_AXES, IMAGE_FORMATS, ImageFormat
from shadergen.base.errors import ArgumentError, suggest
from shadergen.manifest import Binding

_AXIS_NAMES = ("depth", "height", "width")


class _OnDevice:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    nbytes: int


class DeviceBuffer(_OnDevice):
    """All that checking a call needs to know of the runtime's `Buffer`."""


class DeviceImage(_OnDevice):
    """The same for its `Image`."""


def is_image(binding: Binding) -> bool:
    """A texel buffer has a format and a dimension too, but is no image."""
    return binding.dimension not in ("", "buffer")


def as_array(value: Any) -> Any:
    """A NumPy view of whatever speaks DLPack or an array protocol. Anything else is returned as it is."""
    if isinstance(value, np.ndarray | np.generic | _OnDevice):
        return value
    try:
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        if isinstance(value, memoryview) or hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
            return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        hint = "it must lie in the host's memory, and have a type that NumPy has"
        raise ArgumentError(f"this {type(value).__name__} cannot be read as an array: {error}", hint=hint) from None
    return value


def as_shared_array(value: Any) -> Any:
    """As `as_array`, but read-only if the object hands out copies, as a result written there would be lost."""
    array = as_array(value)
    if array is not value and array.size and not np.may_share_memory(array, as_array(value)):
        array.flags.writeable = False
    return array


def named_format(name: str) -> ImageFormat:
    if name not in IMAGE_FORMATS:
        raise ArgumentError(f"{name!r} is not an image format", hint=suggest(str(name), IMAGE_FORMATS))
    return IMAGE_FORMATS[name]


def image_layout(
    binding: Binding, shape: tuple[int, ...], dtype: np.dtype[Any], asked: str | None = None
) -> tuple[ImageFormat, tuple[int, ...]]:
    """The format and the extent, width first, of an array as this binding's image or texel buffer."""
    axes, name = IMAGE_AXES[binding.dimension] if is_image(binding) else 1, binding.name
    channels = shape[-1] if len(shape) == axes + 1 else 1
    if len(shape) not in (axes, axes + 1) or channels not in (1, 2, 4) or 0 in shape:
        wanted = f"({', '.join(_AXIS_NAMES[-axes:])}, channels), with 1, 2 or 4 channels and no empty axis"
        kind = f"{binding.dimension} image" if is_image(binding) else "texel buffer"
        raise ArgumentError(f"{name} is a {kind}, so its shape must be {wanted}, not {shape}")
    if asked and binding.format not in ("", asked):
        raise ArgumentError(f"{name} is declared as {binding.format}, but the image is {asked}")
    declared = binding.format or asked
    for format in [named_format(declared)] if declared else IMAGE_FORMATS.values():
        if (format.dtype, format.channels, format.sampled_type) == (dtype, channels, binding.sampled_type):
            return format, shape[:axes][::-1]
    if declared and format.sampled_type == binding.sampled_type:
        raise ArgumentError(
            f"{name} is {declared}, which takes {format.channels} of {format.dtype} a texel, not {channels} of {dtype}"
        )
    raise ArgumentError(f"{name} is read as {binding.sampled_type}, which an image of {declared or dtype} cannot give")
