"""Shader modules, and their validation."""

import subprocess
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from shadergen.driver._calls import creates, ffi

_TARGETS = ("1.1", "1.1", "1.1", "1.1", "1.1spv1.4", "1.2", "1.3")  # a Vulkan for each minor version of SPIR-V
_MINOR_VERSION = 5  # its byte in a module
# Each needs a feature of the device. Whether the program enabled it is for the validation layer to say.
_ANY_LAYOUT = ("--allow-localsizeid", "--scalar-block-layout", "--workgroup-scalar-block-layout")
# A stride on an array that needs none. wgpu's compiler writes it, and drivers ignore it.
_HARMLESS = "VUID-StandaloneSpirv-None-10684"
_LONGEST_MESSAGE = 400


@dataclass(eq=False)
class ShaderModule:
    spirv: bytes
    debug_name: str = ""

    @classmethod
    def of(cls, info: Any) -> "ShaderModule":
        return cls(ffi.buffer(info.pCode, info.codeSize)[:])


creates("ShaderModule")(lambda d, device, info: ShaderModule.of(info))


@lru_cache(maxsize=256)
def why_invalid(validator: Path, spirv: bytes) -> str:
    """What spirv-val says against it, if anything."""
    minor = spirv[_MINOR_VERSION] if len(spirv) > _MINOR_VERSION else 0
    target = _TARGETS[min(minor, len(_TARGETS) - 1)]
    done = subprocess.run(
        [validator, *_ANY_LAYOUT, "--target-env", f"vulkan{target}", "-"], input=spirv, capture_output=True
    )
    words = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("error: ")
    if not done.returncode or _HARMLESS in words:
        return ""
    return words[:_LONGEST_MESSAGE] or "the validator crashed on it"
