"""Describes what programs may depend on. Run with a release first on the path, it prints that release's file for stored/."""

import argparse
import importlib
import inspect
import json
from pathlib import Path

import jinja2

import shadergen
from shadergen.cli._main import COMMANDS


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in parameters]


def _python():
    for module in ("shadergen", "shadergen.runtime", "shadergen.verify", "shadergen.manifest", "shadergen.ops"):
        for name in (imported := importlib.import_module(module)).__all__:
            value = getattr(imported, name)
            yield f"{module}.{name}", _parameters(value) if callable(value) else []
            for member in dir(value) if inspect.isclass(value) else ():
                if member[0] != "_" or member in ("__call__", "__enter__"):
                    found = inspect.getattr_static(value, member, None)
                    if found is not None:
                        yield f"{module}.{name}.{member}", _parameters(found) if inspect.isfunction(found) else []


def _flags():
    for command in COMMANDS:
        importlib.import_module(f"shadergen.cli._{command.replace('-', '_')}").configure(
            parser := argparse.ArgumentParser()
        )
        for action in parser._actions:
            for flag in action.option_strings or [action.dest]:
                yield f"shadergen {command} {flag}", []


def _macros():
    for path in sorted((Path(shadergen.__file__).parent / "generate/macros").iterdir()):
        for macro in jinja2.Environment().parse(path.read_text()).find_all(jinja2.nodes.Macro):
            defaults = [None] * (len(macro.args) - len(macro.defaults)) + [repr(d.as_const()) for d in macro.defaults]
            arguments = [[a.name, "POSITIONAL_OR_KEYWORD", d] for a, d in zip(macro.args, defaults, strict=True)]
            if macro.name[0] != "_":
                yield f"{path.name} {macro.name}", arguments


def surface():
    """Each public name, flag and macro, with its parameters as (name, kind, default)."""
    return dict([*_python(), *_flags(), *_macros()])


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in surface().items()) + "\n}")
