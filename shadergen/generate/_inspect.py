"""Shows what the compiler gets and gives, for `show` and `doctor`."""

from pathlib import Path

from shadergen import toolchain
from shadergen.base.errors import BuildError
from shadergen.base.limits import COMPILE_SECONDS
from shadergen.base.workers import Pool, WorkerLost
from shadergen.generate._render import Renderer
from shadergen.generate._shaderc import Shaderc
from shadergen.generate._snapshot import Snapshot
from shadergen.spec import Planned


def rendered_source(variant: Planned) -> str:
    if variant.kernel.precompiled:
        raise BuildError("this is a ready module, with no source", path=variant.kernel.shader, hint="see it with --asm")
    source = Renderer(variant.kernel, Snapshot()).source(variant)
    # After the text, so that its line numbers stay the compiler's.
    flags = "".join(f" -D{name}={value}" for name, value in source.defines)
    return source.text.decode(errors="replace") + (f"\n// compiled with{flags}\n" if flags else "")


def disassemble(spirv: bytes, prefix: Path | None) -> str:
    return _in_worker(toolchain.compiler(prefix).paths, spirv)


def check_compiler(prefix: Path | None) -> str:
    """Loads the compiler, and says which it is."""
    libraries = toolchain.compiler(prefix)
    _in_worker(libraries.paths, b"")
    return f"{libraries.name}\n  in {libraries.shaderc.parent}"


def _in_worker(libraries: tuple[Path, ...], spirv: bytes) -> str:
    """A damaged library can crash the process that loads it."""
    try:
        with Pool(1) as pool:
            return pool.call(_disassemble, (libraries, spirv), COMPILE_SECONDS)
    except WorkerLost as lost:
        raise toolchain.damaged_compiler(f"it {lost}") from None


def _disassemble(task: tuple[tuple[Path, ...], bytes]) -> str:
    tools = Shaderc(task[0])
    return tools.disassemble(task[1]) if task[1] else ""
