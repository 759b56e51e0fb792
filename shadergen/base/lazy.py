"""Lets a package list its names in `__init__.py` without importing its modules until one is used."""

import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def on_first_use(package: str) -> Callable[[str], Any]:
    """A module `__getattr__` that performs the imports under the package's `if TYPE_CHECKING:`.

    Commands start quickly because of this: a build with nothing to do loads neither NumPy nor Jinja.
    """
    face = sys.modules[package]
    imports = re.findall(r"(?m)^    from (\S+) import (\([^)]*\)|.*)", Path(str(face.__file__)).read_text("utf-8"))
    homes = {name: module for module, names in imports for name in re.findall(r"\w+", names)}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        setattr(face, name, getattr(importlib.import_module(homes[name]), name))
        return getattr(face, name)

    return find
