"""Shows what the compiler gets and gives, for `show` and `doctor`."""

from pathlib import Path

from shadergen import toolchain
from shadergen.generate._includes import Snapshot
from shadergen.generate._render import Renderer
from shadergen.generate._shaderc import Shaderc
from shadergen.spec import Planned


def rendered_source(variant: Planned) -> str:
    source = Renderer(variant.kernel, Snapshot()).source(variant)
    # After the text, so that its line numbers stay the compiler's.
    flags = "".join(f" -D{name}={value}" for name, value in source.defines)
    return source.text.decode(errors="replace") + (f"\n// compiled with{flags}\n" if flags else "")


def disassemble(spirv: bytes, prefix: Path | None) -> str:
    return Shaderc(toolchain.compiler(prefix).paths).disassemble(spirv)


def check_compiler(prefix: Path | None) -> str:
    """Loads the compiler, and says which it is."""
    libraries = toolchain.compiler(prefix)
    Shaderc(libraries.paths)
    return f"{libraries.name}\n  in {libraries.shaderc.parent}"
