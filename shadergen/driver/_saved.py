"""A dispatch as a file, which `verify` replays as a case. docs/running.md describes the format."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from shadergen.base.errors import BuildError, ManifestError
from shadergen.base.files import check_format
from shadergen.emulator import ADDRESS_STEP, Dispatch, EmulatorOptions, Resource

FORMAT = 1


class Facts(msgspec.Struct):
    format: int
    variant: str
    width: int
    groups: tuple[int, int, int]
    robust: bool
    constants: dict[int, str | bool | int]  # a float is written as text, since JSON holds no infinity


class SavedDispatch(NamedTuple):
    facts: Facts
    arrays: dict[str, NDArray[Any]]  # "push", "SET.BINDING", and "@OFFSET" for an address in the push constants


def saved_folder(kernel_file: Path) -> Path:
    return kernel_file.with_suffix(".saved")


def snapshot(dispatch: Dispatch, variant: str, options: EmulatorOptions) -> Callable[[], bytes]:
    """Copies the inputs now, before the dispatch changes them. The file is made only if it is asked for."""
    arrays = {
        "{}.{}".format(*slot): _contents(r) for slot, (r,) in dispatch.bindings.items() if isinstance(r, Resource)
    }
    for offset in range(0, len(dispatch.push) - 7, 4):
        number, start = divmod(int.from_bytes(dispatch.push[offset : offset + 8], "little"), ADDRESS_STEP)
        if (resource := dispatch.addressed.get(number)) and start < resource.size:
            arrays[f"@{offset}"] = _contents(resource)[start:]
    constants = {id: repr(value) if isinstance(value, float) else value for id, value in dispatch.constants.items()}
    facts = msgspec.json.encode(Facts(FORMAT, variant, options.width, dispatch.groups, options.robust.reads, constants))

    def file() -> bytes:
        bytes_of = {"facts": np.frombuffer(facts, np.uint8), "push": np.frombuffer(dispatch.push, np.uint8)}
        np.savez_compressed(out := io.BytesIO(), **bytes_of, **arrays)  # type: ignore[arg-type]
        return out.getvalue()

    return file


def _contents(resource: Resource) -> NDArray[Any]:
    data = resource.storage.data[resource.offset : resource.offset + resource.size].copy()
    return data.view(resource.format.dtype).reshape(*resource.extent[::-1], -1) if resource.format else data


def read_saved(path: Path) -> SavedDispatch:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        check_format(text := arrays.pop("facts").tobytes().decode(), FORMAT, path)
        return SavedDispatch(msgspec.json.decode(text, type=Facts), arrays)
    except ManifestError as error:
        raise BuildError(error.message, path=path, hint=error.hint) from None
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise BuildError(f"not a saved dispatch: {error}", path=path, hint="delete it, or save it again") from None
