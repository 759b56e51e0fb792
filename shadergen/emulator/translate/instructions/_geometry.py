"""Functions of whole vectors and matrices."""

import math
from collections.abc import Callable
from functools import partial, reduce
from operator import and_, sub
from typing import Any

from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._numbers import Float
from shadergen.emulator.translate._translator import HANDLERS, Translator, joined, translates
from shadergen.emulator.translate.instructions._componentwise import on_vectors
from shadergen.spirv import Instruction

Vector = list[Float]


def _dot(a: Vector, b: Vector) -> Float:
    return reduce(Float.__add__, map(Float.__mul__, a, b))


def _length(x: Vector) -> Float:
    return abs(x[0]) if len(x) == 1 else _dot(x, x).apply("sqrt")


def _mixed_dot(t: Translator, a: Vector, b: Vector, sum: Vector) -> Float:
    return sum[0].rounded(_dot([x.widened() for x in a], [x.widened() for x in b]) + sum[0].widened())


def _normalize(t: Translator, x: Vector) -> Vector:
    length, is_zero = _length(x), reduce(and_, [part.test("feq", 0) for part in x])
    return [t.undefined_if(part / length, is_zero, "normalize of a vector of zeros") for part in x]


def _reflect(t: Translator, incident: Vector, normal: Vector) -> Vector:
    along = _dot(normal, incident) * 2
    return [i - along * n for i, n in zip(incident, normal, strict=True)]


def _refract(t: Translator, incident: Vector, normal: Vector, ratio: Vector) -> Vector:
    along = _dot(normal, incident)
    eta = along.rounded(ratio[0])
    k = 1 - eta * eta * (1 - along * along)
    bend = eta * along + k.apply("sqrt")
    return [k.of(0).where(k < 0, eta * i - bend * n) for i, n in zip(incident, normal, strict=True)]


def _columns(matrix: Vector, rows: int = 0) -> list[Vector]:
    """By default it is square."""
    rows = rows or math.isqrt(len(matrix))
    return [matrix[start : start + rows] for start in range(0, len(matrix), rows)]


def _cofactor(matrix: list[Vector], column: int, row: int) -> Float:
    minor = _determinant([c[:row] + c[row + 1 :] for n, c in enumerate(matrix) if n != column])
    return -minor if (column + row) % 2 else minor


def _determinant(matrix: list[Vector]) -> Float:
    if len(matrix) > 4:
        raise ValueError("a matrix of more than four columns")
    return _dot(matrix[0], [_cofactor(matrix, 0, row) for row in range(len(matrix))]) if matrix[1:] else matrix[0][0]


def _inverse(t: Translator, elements: Vector) -> Vector:
    matrix = _columns(elements)
    size, determinant = range(len(matrix)), _determinant(matrix)
    return [_cofactor(matrix, row, column) / determinant for column in size for row in size]


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "OpDot": lambda t, a, b: _dot(a, b),
    **dict.fromkeys(("OpFDot2MixAcc32VALVE", "OpFDot2MixAcc16VALVE", "OpFDot4MixAcc32VALVE"), _mixed_dot),
    "GLSL.Length": lambda t, x: _length(x),
    "GLSL.Distance": lambda t, a, b: _length(list(map(sub, a, b))),
    "GLSL.Normalize": _normalize,
    "GLSL.Cross": lambda t, a, b: [a[n - 2] * b[n - 1] - a[n - 1] * b[n - 2] for n in range(3)],
    "GLSL.FaceForward": lambda t, normal, incident, to: [n.where(_dot(to, incident) < 0, -n) for n in normal],
    "GLSL.Reflect": _reflect,
    "GLSL.Refract": _refract,
    "GLSL.Determinant": lambda t, matrix: _determinant(_columns(matrix)),
    "GLSL.MatrixInverse": _inverse,
}
HANDLERS.update({op: partial(on_vectors, function) for op, function in _FUNCTIONS.items()})


@translates("OpTranspose")
def _transpose(t: Translator, i: Instruction) -> Words:
    matrix, rows = t.numbers(i.args[0]), t.type(i.args[0]).element.count
    return joined(part for row in range(rows) for part in matrix[row::rows])


@translates("OpVectorTimesMatrix", "OpMatrixTimesVector", "OpMatrixTimesMatrix", "OpOuterProduct")
def _product(t: Translator, i: Instruction) -> Words:
    inner = 1 if i.op == "OpOuterProduct" else t.type(i.args[0]).count

    def multiply(t: Translator, a: Vector, b: Vector) -> Vector:
        rows = len(a) // inner
        return [_dot(a[row::rows], column) for column in _columns(b, inner) for row in range(rows)]

    return on_vectors(multiply, t, i)
