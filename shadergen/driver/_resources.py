"""Presents what a program has bound to the emulator. The emulator works on the program's own memory, with no copy."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from shadergen.arguments import IMAGE_AXES, SCALARS, scalar_dtype
from shadergen.driver._descriptors import BufferRange, Descriptor, Texture
from shadergen.driver._images import TexelBuffer
from shadergen.driver._memory import Span
from shadergen.emulator import Resource, Sampler, Storage
from shadergen.manifest import Binding

_GRAIN = 16  # a storage starts at a multiple of this, so that it can be viewed as any scalar type


class View(NamedTuple):
    """The bytes behind a descriptor, and the fields of its `Resource` that say how they are read."""

    span: Span
    fields: Mapping[str, Any] = {}


def view_of(descriptor: Descriptor | None, binding: Binding) -> View | Sampler | None:
    """None if the descriptor is empty or of another kind. In an array, an unused one may be stale."""
    if isinstance(descriptor, Texture):
        return descriptor.sampler if binding.kind == "sampler" else _image(descriptor, binding)
    if not descriptor or not descriptor.buffer or (binding.count != 1 and not descriptor.buffer.is_usable):
        return None
    span = descriptor.buffer.span(descriptor.offset, descriptor.size)
    if isinstance(descriptor, TexelBuffer) and binding.dimension == "buffer":
        size = descriptor.format.texel_bytes
        fields = {"format": descriptor.format, "extent": (span.size // size,), "itemsize": size}
        return View(span._replace(size=span.size // size * size), fields)
    if isinstance(descriptor, BufferRange) and binding.kind in ("storage_buffer", "uniform_buffer"):
        size = scalar_dtype(binding.element).itemsize if binding.element in SCALARS else 1
        return View(span, {"members": binding.members, "itemsize": size if span.size % size == 0 else 1})
    return None


def _image(texture: Texture, binding: Binding) -> View | None:
    plain, is_array, rest = binding.dimension.partition("_array")
    if (
        not (view := texture.view)
        or plain not in IMAGE_AXES
        or rest
        or (binding.count != 1 and not view.image.is_usable)
    ):
        return None
    image, layers = view.image, view.layers if is_array else 1
    fields = {
        "format": view.format,
        "extent": image.extent[: IMAGE_AXES[plain]] + ((layers,) if is_array else ()),
        "itemsize": image.format.texel_bytes,
        "sampler": texture.sampler,
        "swizzle": view.swizzle,
    }
    return View(image.span(view.first_layer * image.layer_bytes, layers * image.layer_bytes), fields)


class Storages:
    """Spans that overlap share one storage, so that races between them show."""

    def __init__(self, spans: Iterable[Span]) -> None:
        merged: list[tuple[Span, list[Span]]] = []
        for span in sorted(spans, key=lambda span: (id(span.memory), span.start)):
            start, end, parts = span.start // _GRAIN * _GRAIN, -(-(span.start + span.size) // _GRAIN) * _GRAIN, [span]
            if merged and (last := merged[-1][0]).memory is span.memory and start < last.start + last.size:
                start, end, parts = last.start, max(end, last.start + last.size), [*merged.pop()[1], span]
            merged.append((Span(span.memory, start, end - start), parts))
        self._places: dict[Span, tuple[Storage, int]] = {}
        for whole, parts in merged:
            storage = Storage(whole.data, whole.defined)
            self._places.update((part, (storage, part.start - whole.start)) for part in parts)

    def resource(self, name: str, view: View) -> Resource:
        storage, offset = self._places[view.span]
        return Resource(name, storage, offset, view.span.size, output=True, may_stay_unwritten=True, **view.fields)
