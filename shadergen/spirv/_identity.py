"""Tells modules apart, whatever float controls a host has added to them as it loaded them."""

import struct

from shadergen.base.files import sha256
from shadergen.spirv._binary import HEADER_WORDS
from shadergen.spirv._grammar import OPCODES

_PREAMBLE = {
    OPCODES[f"Op{name}"]
    for name in ("Capability", "Extension", "ExtInstImport", "MemoryModel", "EntryPoint", "ExecutionModeId")
}
_LOCAL_SIZE = 17  # among the execution modes


def body_hash(spirv: bytes) -> str:
    """The hash of the local size, and of what follows the execution modes. The bytes need not be a valid module."""
    at, kept = 4 * HEADER_WORDS, b""
    while at + 12 <= len(spirv):
        code, length, _, mode = struct.unpack_from("<HHII", spirv, at)
        if not length or (code not in _PREAMBLE and code != OPCODES["OpExecutionMode"]):
            break
        kept += spirv[at : at + 4 * length] * (code == OPCODES["OpExecutionMode"] and mode == _LOCAL_SIZE)
        at += 4 * length
    return sha256(kept + spirv[at:])
