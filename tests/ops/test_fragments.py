"""A fragment is a macro, so Jinja holds it to its parameters. This holds it to the GLSL names that its header lists."""

import re

import pytest

from shadergen.spec._layout import builtin_layout

FRAGMENTS = sorted((builtin_layout().source / "conv").glob("_*.j2"))


def glsl(path):
    return re.sub(r"{#.*?#}|{%.*?%}|{{.*?}}|//[^\n]*", " ", path.read_text(), flags=re.DOTALL)


def declared(path):
    """The names of its global constants, variables, buffers, functions, structs and macros."""
    text = re.sub(r"layout\(.*?\)|(?:buffer|uniform) \w+ {([^}]*)}", r"\1", glsl(path))
    macros = re.findall(r"#define (\w+)", text)
    text = re.sub("#.*", "", text)
    while (outer := re.sub(r"\([^()]*\)|{[^{}]*}|\[[^\[\]]*\]", "@", text)) != text:
        text = outer
    return {*macros, *re.findall(r"(?:\w@? +|,\s+)(\w+)(?=\s*[@=,;])", re.sub(r"= [^,;]*", "=", text))}


def borrowed(path):
    """The names that it uses, and that only another file of its folder declares."""
    elsewhere = set().union(*map(declared, [*path.parent.glob("_*.j2"), path.parent / "conv.comp.j2"]))
    text = glsl(path)
    local = set(re.findall(r"\b(?:bool|uint|float|[ub]?vec\d|Pixel|Tap) (\w+)", text))
    return (set(re.findall(r"(?<![.\w])\w+", text)) & elsewhere) - declared(path) - local


@pytest.mark.parametrize("path", FRAGMENTS, ids=lambda path: path.name)
def test_a_fragment_lists_the_names_that_it_needs(path):
    listed = re.search(r"Needs in GLSL:(.*?)#}", path.read_text(), re.DOTALL)[1]
    assert set(re.findall(r"\w+", listed)) == borrowed(path)
