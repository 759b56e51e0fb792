"""Shader modules, and their validation."""

import subprocess
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from shadergen.driver._calls import creates, ffi

_FIRST_VERSIONS = ("1.0", "1.1", "1.1", "1.1", "1.1spv1.4", "1.2", "1.3")  # of Vulkan, for each of SPIR-V
# A module that needs a feature which the program did not enable is told of elsewhere.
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
    target = _FIRST_VERSIONS[min(max(spirv[5:6] or b"\0", b"\1")[0], len(_FIRST_VERSIONS) - 1)]
    done = subprocess.run(
        [validator, *_ANY_LAYOUT, "--target-env", f"vulkan{target}", "-"], input=spirv, capture_output=True
    )
    words = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("error: ")
    return (
        (words[:_LONGEST_MESSAGE] or "the validator crashed on it")
        if done.returncode and _HARMLESS not in words
        else ""
    )
