"""Finds the template line behind a line of rendered text.

`#line` would change -g output and break continued macros, so the compiler gets unmarked text. When
it complains, the variant is rendered again with a marker in front of every piece.
"""

import re

from jinja2 import nodes

from shadergen.base.errors import BuildError
from shadergen.generate._render import MACROS, Templates
from shadergen.generate._snapshot import Snapshot
from shadergen.spec import Planned

_MARKER = re.compile("\x01([0-9]+)\x02([0-9]+)\x03")
_LINE_START = re.compile(r"^[ \t]*(?=\S)")


def _marker(path: str, line: int) -> str:
    # Digits alone come through filters such as `upper` unchanged.
    return f"\x01{''.join(f'{ord(c):07}' for c in path)}\x02{line}\x03"


class _Marked(Templates):
    def _parse(self, source: str, name: str | None, filename: str | None) -> nodes.Template:
        tree = super()._parse(source, name, filename)
        if (name or "").startswith(str(MACROS)):  # its lines count as the caller's, and its text may be computed with
            return tree
        # What a {% set %} block captures may be compared or converted, so it stays unmarked.
        captured = {id(o) for block in tree.find_all(nodes.AssignBlock) for o in block.find_all(nodes.Output)}
        for output in list(tree.find_all(nodes.Output)):
            if id(output) not in captured:
                output.nodes = [marked for node in output.nodes for marked in self._mark(node, name or "")]
        return tree

    def _mark(self, node: nodes.Expr, path: str) -> list[nodes.Expr]:
        def data(text: str) -> nodes.Expr:
            return nodes.TemplateData(text, lineno=node.lineno, environment=self)

        if not isinstance(node, nodes.TemplateData):
            return [data(_marker(path, node.lineno)), node]
        lines = node.data.split("\n")
        for offset, line in enumerate(lines):
            if indent := _LINE_START.match(line):
                lines[offset] = indent[0] + _marker(path, node.lineno + offset) + line[indent.end() :]
        return [data("\n".join(lines))]


class LineMap:
    def __init__(self, variant: Planned, snapshot: Snapshot) -> None:
        """For each rendered line, its pieces: their text, and the path and line that wrote them."""
        self._lines: list[list[tuple[str, str, int]]] = []
        try:
            marked = _Marked(variant.kernel, snapshot).text(variant)
        except BuildError:  # the template computes with a macro's text
            return
        path, number = str(variant.kernel.shader), 1
        for line in marked.split("\n"):
            first, *rest = _MARKER.split(line)
            pieces = [(first, path, number)]
            for digits, at, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
                path = "".join(chr(int(digits[i : i + 7])) for i in range(0, len(digits), 7))
                number = int(at)
                pieces.append((text, path, number))
            self._lines.append(pieces)

    def origin(self, line: int, message: str) -> tuple[str, int] | None:
        """Of the pieces on that line, the one with the token that the message quotes, else the first."""
        if line > len(self._lines):
            return None
        pieces = self._lines[line - 1]
        token = re.search(r"'(\w+)'", message)
        written = [piece for piece in pieces if piece[0].strip()] or pieces
        chosen = next((p for p in written if token and re.search(rf"\b{token[1]}\b", p[0])), written[0])
        return chosen[1], chosen[2]
