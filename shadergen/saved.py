"""A `Dispatch` as a file, which `shadergen run` writes and `verify` replays. docs/running.md describes the format."""

import io
import math
import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from shadergen.arguments import IMAGE_FORMATS, SCALARS, as_bytes, image_layout, scalar_dtype
from shadergen.base.errors import ArgumentError, BuildError, ManifestError
from shadergen.base.files import check_format, sha256
from shadergen.emulator import ADDRESS_STEP, Descriptor, Dispatch, Resource, Robust, Sampler, Storage
from shadergen.manifest import Interface

FORMAT = 2
SAVED_SUFFIX = ".saved"
_Count = Annotated[int, Meta(ge=0)]
_Counts = tuple[_Count, _Count, _Count]
_Arrays = Mapping[str, NDArray[Any]]
# What NumPy, zipfile and msgspec raise for a file that is cut short or altered.
_DAMAGE = (OSError, EOFError, LookupError, TypeError, ValueError, RuntimeError, MemoryError, SyntaxError)


class SavedDispatch(NamedTuple):
    dispatch: Dispatch
    width: int
    robust: Robust


class _Resource(Struct, tag="resource", omit_defaults=True):
    name: str
    storage: _Count
    offset: _Count
    size: _Count
    itemsize: Annotated[int, Meta(ge=1)] = 1
    format: str | None = None
    extent: tuple[Annotated[int, Meta(ge=1)], ...] = ()
    sampler: Sampler | None = None
    swizzle: Annotated[str, Meta(pattern="^[rgba01]{4}$")] = "rgba"


class _Sampler(Struct, tag="sampler"):
    sampler: Sampler


class _Binding(Struct):
    set: _Count
    binding: _Count
    descriptors: list[_Resource | _Sampler | None]


class _Facts(Struct):
    format: int
    variant: str
    width: Literal[4, 8, 16, 32, 64, 128]
    groups: _Counts
    robust: bool  # for reading buffers
    constants: dict[int, str | bool | int]  # a float is written as text, since JSON holds no infinity
    # Format 1 ends here.
    robust_writes: bool = False
    robust_images: bool = False
    robust_uniforms: tuple[bool, bool] | None = None
    entry: str = ""
    base: _Counts = (0, 0, 0)
    bindings: list[_Binding] = []
    addressed: dict[int, _Resource] = {}


def saved_folder(kernel_file: Path) -> Path:
    return kernel_file.with_suffix(SAVED_SUFFIX)


def saved_name(variant: str, data: bytes) -> str:
    return f"{variant}-{sha256(data)[:8]}.npz"


def variant_of(path: Path) -> str:
    return path.stem.rpartition("-")[0] or path.stem


def addresses_in(data: NDArray[np.uint8], numbers: Collection[int]) -> dict[int, int]:
    """By their offset, the words of `data` that look like an address in a buffer of one of these numbers."""
    if not numbers:
        return {}
    upper = data[4 : data.size // 4 * 4].view("<u4") // (ADDRESS_STEP >> 32)
    return {4 * int(at): int(upper[at]) for at in np.flatnonzero(np.isin(upper, list(numbers)))}


def encode_saved(saved: SavedDispatch, variant: str) -> bytes:
    (dispatch, width, robust), numbers = saved, dict[Storage, int]()

    def resource(r: Resource) -> _Resource:
        storage, format = numbers.setdefault(r.storage, len(numbers)), r.format.name if r.format else None
        return _Resource(r.name, storage, r.offset, r.size, r.itemsize, format, r.extent, r.sampler, r.swizzle)

    def descriptor(found: Descriptor) -> _Resource | _Sampler | None:
        return resource(found) if isinstance(found, Resource) else _Sampler(found) if found else None

    constants = {id: repr(value) if isinstance(value, float) else value for id, value in dispatch.constants.items()}
    facts = _Facts(FORMAT, variant, width, dispatch.groups, robust.reads, constants, robust.writes, robust.images)  # type: ignore[arg-type]
    facts.entry, facts.base, facts.robust_uniforms = dispatch.entry, dispatch.base, robust.uniforms
    facts.bindings = [_Binding(*place, list(map(descriptor, found))) for place, found in dispatch.bindings.items()]
    facts.addressed = {number: resource(found) for number, found in dispatch.addressed.items()}
    texts = {"facts": msgspec.json.encode(facts), "push": dispatch.push, "spirv": dispatch.spirv}
    texts |= {"push_defined": dispatch.push_defined} if dispatch.push_defined else {}
    arrays: dict[str, Any] = {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}
    for storage, number in numbers.items():
        arrays[f"data{number}"] = storage.data
        if storage.defined is not None and storage.defined.min(initial=0xFF) != 0xFF:
            arrays[f"defined{number}"] = storage.defined
    np.savez_compressed(out := io.BytesIO(), **arrays)
    return out.getvalue()


def read_saved(path: Path, interface: Interface) -> SavedDispatch:
    """Format 1 leaves it to the shader's `interface` to say what its arrays are."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        check_format(text := arrays.pop("facts").tobytes().decode(), FORMAT, path)
        facts = msgspec.json.decode(text, type=_Facts)
        return _decoded(facts, _migrated(facts, arrays, interface) if facts.format == 1 else arrays)
    except (ManifestError, ArgumentError) as error:
        raise BuildError(error.message, path=path, hint=error.hint) from None
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error, msgspec.DecodeError) as error:
        raise BuildError(f"not a saved dispatch: {error}", path=path, hint="delete it, or save it again") from None


def _decoded(facts: _Facts, arrays: _Arrays) -> SavedDispatch:
    storages: dict[int, Storage] = {}

    def resource(r: _Resource) -> Resource:
        if r.storage not in storages:
            defined = arrays.get(f"defined{r.storage}")
            data = as_bytes(arrays[f"data{r.storage}"])
            storages[r.storage] = Storage(data, None if defined is None else as_bytes(defined).reshape(data.shape))
        storage, format = storages[r.storage], IMAGE_FORMATS[r.format] if r.format else None
        needed = math.prod(r.extent) * format.texel_bytes if format else r.size
        if r.offset + r.size > storage.data.size or needed != r.size or r.size % r.itemsize:
            raise ValueError(f"{r.name} does not fit its memory")
        return Resource(
            r.name, storage, r.offset, r.size, format, r.extent, output=True, may_stay_unwritten=True,
            itemsize=r.itemsize, sampler=r.sampler, swizzle=r.swizzle,
        )  # fmt: skip

    def descriptor(found: _Resource | _Sampler | None) -> Descriptor:
        return resource(found) if isinstance(found, _Resource) else found.sampler if found else None

    dispatch = Dispatch(
        arrays["spirv"].tobytes(),
        facts.groups,
        {(b.set, b.binding): list(map(descriptor, b.descriptors)) for b in facts.bindings},
        arrays["push"].tobytes(),
        {id: float(value) if isinstance(value, str) else value for id, value in facts.constants.items()},
        {number: resource(found) for number, found in facts.addressed.items()},
        entry=facts.entry,
        base=facts.base,
        push_defined=arrays["push_defined"].tobytes() if "push_defined" in arrays else None,
    )
    robust = Robust(facts.robust, facts.robust_writes, facts.robust_images, facts.robust_uniforms)
    return SavedDispatch(dispatch, facts.width, robust)


def _migrated(facts: _Facts, old: _Arrays, interface: Interface) -> _Arrays:
    """Completes `facts`. Format 1 has an array for each binding, and one for each address in the push constants."""
    push, bindings = old["push"].copy(), {f"{b.set}.{b.binding}": b for b in interface.bindings}
    arrays: dict[str, NDArray[Any]] = {"push": push, "spirv": np.empty(0, np.uint8)}
    for number, (key, array) in enumerate(old.items(), 1):
        resource = _Resource(key, number, 0, array.nbytes)
        arrays[f"data{number}"] = array
        if key.startswith("@"):
            facts.addressed[number] = resource
            push[int(key[1:]) :][:8] = as_bytes(np.array(number * ADDRESS_STEP, "<u8"))
        elif binding := bindings.get(key):
            if binding.dimension:
                format, resource.extent = image_layout(binding, array.shape, array.dtype)
                resource.format, resource.itemsize = format.name, format.texel_bytes
            elif binding.element in SCALARS and array.nbytes % scalar_dtype(binding.element).itemsize == 0:
                resource.itemsize = scalar_dtype(binding.element).itemsize
            facts.bindings.append(_Binding(binding.set, binding.binding, [resource]))
    return arrays
