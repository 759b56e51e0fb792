"""Compiles the interpreter and the driver's stub as the package is built, so that installing it needs no C compiler."""

import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        native = runpy.run_path(str(Path(self.root, "shadergen/base/native.py")))
        libraries: list[Path] = [path for library in native["LIBRARIES"] for path in library.compile_missing()]
        if version == "editable":  # an edit to the C compiles it again
            build_data["dependencies"] += self.config["dependencies"]
            return
        build_data["artifacts"] += [path.relative_to(self.root).as_posix() for path in libraries]
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
