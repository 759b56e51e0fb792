"""Presents what a program has bound to the emulator. The emulator works on the program's own memory, with no copy."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from shadergen.arguments import IMAGE_AXES, SCALARS, ImageFormat, scalar_dtype
from shadergen.driver._calls import vk
from shadergen.driver._registry import REGISTRY
from shadergen.driver.commands._descriptors import BufferRange, Descriptor, Texture
from shadergen.driver.commands._images import EMULATED_FORMATS, TexelBuffer
from shadergen.driver.commands._memory import Bound, Span
from shadergen.emulator import Resource, Sampler, Storage, Unsupported
from shadergen.manifest import Binding

_GRAIN = 16  # a storage starts at a multiple of this, so that it can be viewed as any scalar type


class View(NamedTuple):
    """The bytes behind a descriptor, and the fields of its `Resource` that say how they are read."""

    owner: Bound
    span: Span
    fields: Mapping[str, Any] = {}


def view_of(descriptor: Descriptor | None, binding: Binding) -> View | Sampler | None:
    """None if the descriptor is empty or of another kind. In an array, an unused one may be stale."""
    if isinstance(held := descriptor and descriptor.held, Texture):
        return held.sampler if binding.kind == "sampler" else _image(held, binding)
    if not isinstance(held, BufferRange | TexelBuffer) or not held.buffer or not held.buffer.is_usable:
        return None
    span = held.buffer.span(held.offset, held.size)
    if isinstance(held, TexelBuffer) and binding.dimension == "buffer":
        size = (format := _format(held.format)).texel_bytes
        fields = {"format": format, "extent": (span.size // size,), "itemsize": size}
        return View(held.buffer, span._replace(size=span.size // size * size), fields)
    if isinstance(held, BufferRange) and binding.kind in ("storage_buffer", "uniform_buffer"):
        size = scalar_dtype(binding.element).itemsize if binding.element in SCALARS else 1
        layouts = {"members": binding.members, "alias_members": binding.alias_members}
        return View(held.buffer, span, {**layouts, "itemsize": size if span.size % size == 0 else 1})
    return None


def _format(code: int) -> ImageFormat:
    if code not in EMULATED_FORMATS:
        raise Unsupported(f"the emulator does not implement the image format {REGISTRY.formats[code].name}")
    return EMULATED_FORMATS[code]


def _image(texture: Texture, binding: Binding) -> View | None:
    plain, is_array, rest = binding.dimension.partition("_array")
    if not (view := texture.view) or plain not in IMAGE_AXES or rest or not view.image.is_usable:
        return None
    if len(view.levels) > 1 and binding.kind != "storage_image":
        raise Unsupported("the emulator does not implement sampling a view of several mip levels")
    image, level, layers = view.image, view.levels[0], view.layers if is_array else 1
    code, swizzle = view.format, view.swizzle
    if code == vk.FORMAT_B8G8R8A8_UNORM and binding.kind != "storage_image":
        code, swizzle = vk.FORMAT_R8G8B8A8_UNORM, swizzle.translate(str.maketrans("rb", "br"))
    fields = {
        "format": _format(code),
        "extent": level.extent[: IMAGE_AXES[plain]] + ((layers,) if is_array else ()),
        "itemsize": image.format.block_bytes,
        "sampler": texture.sampler,
        "swizzle": swizzle,
    }
    return View(
        image, image.span(level.offset + view.first_layer * level.layer_bytes, layers * level.layer_bytes), fields
    )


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
        self.views: dict[Resource, View] = {}  # of the resources that it has made
        for whole, parts in merged:
            storage = Storage(whole.data, whole.defined)
            self._places.update((part, (storage, part.start - whole.start)) for part in parts)

    def resource(self, name: str, view: View) -> Resource:
        storage, offset = self._places[view.span]
        made = Resource(name, storage, offset, view.span.size, output=True, may_stay_unwritten=True, **view.fields)
        self.views[made] = view
        return made
