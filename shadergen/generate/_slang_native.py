"""ctypes declarations for the C interface of Slang's compiler, and the file system through which it reads."""

import ctypes
import os
import uuid
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, addressof, byref, c_char_p, c_int, c_size_t, c_void_p, cast, sizeof, string_at
from pathlib import Path
from typing import Any

from shadergen.base.errors import ToolchainError
from shadergen.generate._native import bind
from shadergen.toolchain import SLANG_HINT

_P = c_void_p
# Each function's result type, then its argument types.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "slang_createGlobalSession2": (c_int, _P, _P),
    "spCreateCompileRequest": (_P, _P),
    "spDestroyCompileRequest": (None, _P),
    "spSetFileSystem": (None, _P, _P),
    "spProcessCommandLineArguments": (c_int, _P, _P, c_int),
    "spCompile": (c_int, _P),
    "spGetDiagnosticOutput": (c_char_p, _P),
    "spGetTargetCodeBlob": (c_int, _P, c_int, _P),
    "slang_createBlob": (_P, c_char_p, c_size_t),
}
_NOT_IMPLEMENTED, _NO_INTERFACE, _NOT_FOUND = (code - 2**32 for code in (0x80004001, 0x80004002, 0x82000005))
_FILE_SYSTEM_EXT = uuid.UUID("5fb632d2-979d-4481-9fee-663c3f1449e1")
_FILE = 1  # a SlangPathType
_RELEASE, _BLOB_DATA, _BLOB_SIZE = 2, 3, 4  # places in an ISlangBlob's table of methods
_OLDEST_LANGUAGE = 2025  # Slang's default


class _SessionOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_int),
        ("api_version", c_int),
        ("oldest_language", c_int),
        ("with_glsl", ctypes.c_bool),
        ("reserved", c_int * 16),
    )


class Session:
    """Making one loads Slang's core module, which takes as long as many compilations."""

    def __init__(self, library: Path, *, with_glsl: bool) -> None:
        """`with_glsl` loads the module behind `import glsl;` too."""
        try:
            self._api = bind(ctypes.CDLL(str(library)), "", _FUNCTIONS)
        except (OSError, AttributeError) as error:
            raise ToolchainError(f"cannot load Slang: {error}", hint=SLANG_HINT) from None
        options, self._session = _SessionOptions(sizeof(_SessionOptions), 0, _OLDEST_LANGUAGE, with_glsl), _P()
        if self._api.slang_createGlobalSession2(byref(options), byref(self._session)) < 0:
            raise ToolchainError("cannot load Slang: it would not start a session", hint=SLANG_HINT)

    def compile(self, arguments: Sequence[str], load: Callable[[str], bytes | None]) -> tuple[bytes | None, str]:
        """The module, if there is one, and the log. `load` gives a file's contents by its path, or None."""
        api, words = self._api, (c_char_p * len(arguments))(*map(os.fsencode, arguments))
        files, request, blob = _FileSystem(load, api.slang_createBlob), api.spCreateCompileRequest(self._session), _P()
        try:
            api.spSetFileSystem(request, files.address)
            if api.spProcessCommandLineArguments(request, words, len(words)) >= 0 and api.spCompile(request) >= 0:
                api.spGetTargetCodeBlob(request, 0, byref(blob))
            if files.error:
                raise files.error
            return _take(blob) if blob else None, (api.spGetDiagnosticOutput(request) or b"").decode(errors="replace")
        finally:
            api.spDestroyCompileRequest(request)


def _take(blob: c_void_p) -> bytes:
    """A blob's bytes. It is released."""
    methods = cast(blob, POINTER(POINTER(_P)))[0]
    data = string_at(CFUNCTYPE(_P, _P)(methods[_BLOB_DATA])(blob), CFUNCTYPE(c_size_t, _P)(methods[_BLOB_SIZE])(blob))
    CFUNCTYPE(c_int, _P)(methods[_RELEASE])(blob)
    return data


class _FileSystem:
    """An ISlangFileSystemExt: a pointer to a table of methods. It must outlive the request, and counts no references.

    With the plain ISlangFileSystem, Slang would name files in a module's lines by their hashes.
    """

    def __init__(self, load: Callable[[str], bytes | None], make_blob: Callable[[bytes, int], int]) -> None:
        self._load, self._make_blob = load, make_blob
        self.error: OSError | None = None  # an exception cannot pass through Slang
        out = POINTER(_P)
        self._methods = (
            CFUNCTYPE(c_int, _P, _P, out)(self._query_interface),
            CFUNCTYPE(c_int, _P)(lambda _: 1),  # addRef
            CFUNCTYPE(c_int, _P)(lambda _: 1),  # release
            CFUNCTYPE(_P, _P, _P)(lambda *_: None),  # castAs
            CFUNCTYPE(c_int, _P, c_char_p, out)(lambda _, path, blob: self._give(self._read(path), blob)),  # loadFile
            CFUNCTYPE(c_int, _P, c_char_p, out)(self._unique_identity),
            CFUNCTYPE(c_int, _P, c_int, c_char_p, c_char_p, out)(self._combined_path),
            CFUNCTYPE(c_int, _P, c_char_p, POINTER(c_int))(self._path_type),
            CFUNCTYPE(c_int, _P, c_int, c_char_p, out)(self._plain_path),
            CFUNCTYPE(None, _P)(lambda _: None),  # clearCache
            CFUNCTYPE(c_int, _P, _P, _P, _P)(lambda *_: _NOT_IMPLEMENTED),  # enumeratePathContents
            CFUNCTYPE(c_int, _P)(lambda _: 0),  # getOSPathKind: Slang must not open these paths itself
        )
        self._table = (_P * len(self._methods))(*(cast(method, _P) for method in self._methods))
        self._object = _P(addressof(self._table))
        self.address = addressof(self._object)

    def _read(self, path: bytes) -> bytes | None:
        try:
            return self._load(os.fsdecode(path))
        except OSError as error:
            self.error = error
            return None

    def _give(self, data: bytes | None, blob: Any) -> int:
        if data is None:
            return _NOT_FOUND
        data = data or b"\n"  # Slang makes no empty blob
        blob[0] = self._make_blob(data, len(data))
        return 0

    def _query_interface(self, this: int, guid: int, interface: Any) -> int:
        if string_at(guid, 16) != _FILE_SYSTEM_EXT.bytes_le:
            return _NO_INTERFACE
        interface[0] = this
        return 0

    def _unique_identity(self, this: int, path: bytes, blob: Any) -> int:
        return self._plain_path(this, 0, path, blob)

    def _plain_path(self, _: int, kind: int, path: bytes, blob: Any) -> int:
        return self._give(os.path.normpath(path), blob)

    def _combined_path(self, _: int, start_type: int, start: bytes, path: bytes, blob: Any) -> int:
        return self._give(os.path.join(os.path.dirname(start) if start_type == _FILE else start, path), blob)

    def _path_type(self, _: int, path: bytes, type: Any) -> int:
        if self._read(path) is None:
            return _NOT_FOUND
        type[0] = _FILE
        return 0
