"""Functions of whole vectors and matrices."""

import operator
from functools import reduce

import numpy as np

from shadergen.emulator._lowering import Lowering, lowers
from shadergen.emulator._machine import Step
from shadergen.emulator._values import Array, Value, parts
from shadergen.emulator.instructions._operations import each, lower_on_values, on_values
from shadergen.spirv import Instruction

Columns = list[tuple[Array, ...]]


@on_values("OpDot")
def _dot(a: Value, b: Value) -> Array:
    return reduce(operator.add, map(operator.mul, parts(a), parts(b)))


@on_values("OpFDot2MixAcc32VALVE", "OpFDot2MixAcc16VALVE", "OpFDot4MixAcc32VALVE")
def _mixed_dot(a: Value, b: Value, accumulator: Array) -> Array:
    a, b = (each(lambda x: x.astype(np.float32), vector) for vector in (a, b))
    return (_dot(a, b) + accumulator.astype(np.float32)).astype(accumulator.dtype)


def _like(model: Value, scalars: list[Array]) -> Value:
    return tuple(scalars) if type(model) is tuple else scalars[0]


@on_values("GLSL.Length")
def _length(x: Value) -> Array:
    return np.sqrt(_dot(x, x))


@on_values("GLSL.Distance")
def _distance(a: Value, b: Value) -> Array:
    return _length(tuple(map(operator.sub, parts(a), parts(b))))


@on_values("GLSL.Normalize")
def _normalize(x: Value) -> Value:
    length = _length(x)
    return each(lambda part: part / length, x)


@on_values("GLSL.Cross")
def _cross(a: Value, b: Value) -> Value:
    return tuple(a[n - 2] * b[n - 1] - a[n - 1] * b[n - 2] for n in range(3))


@on_values("GLSL.FaceForward")
def _face_forward(normal: Value, incident: Value, reference: Value) -> Value:
    facing = _dot(reference, incident) < 0
    return each(lambda n: np.where(facing, n, -n), normal)


@on_values("GLSL.Reflect")
def _reflect(incident: Value, normal: Value) -> Value:
    along = _dot(normal, incident)
    return _like(normal, [i - 2 * along * n for i, n in zip(parts(incident), parts(normal), strict=True)])


@on_values("GLSL.Refract")
def _refract(incident: Value, normal: Value, eta: Array) -> Value:
    along = _dot(normal, incident)
    eta = eta.astype(along.dtype)
    k, pairs = 1 - eta * eta * (1 - along * along), zip(parts(incident), parts(normal), strict=True)
    return _like(normal, [np.where(k < 0, 0, eta * i - (eta * along + np.sqrt(k)) * n) for i, n in pairs])


def _columns(matrix: Value, rows: int) -> Columns:
    return [matrix[start : start + rows] for start in range(0, len(matrix), rows)]


@lowers("OpTranspose")
def _transpose(low: Lowering, i: Instruction) -> Step:
    rows = low.types[i.type].count
    return lambda v, m: tuple(part for row in range(rows) for part in v[i.args[0]][row::rows])


@lowers("OpVectorTimesMatrix", "OpMatrixTimesVector", "OpMatrixTimesMatrix", "OpOuterProduct")
def _product(low: Lowering, i: Instruction) -> Step:
    left = low.type(i.args[0])
    inner = 1 if i.op == "OpOuterProduct" else left.count

    def multiply(a: Value, b: Value) -> Value:
        rows = len(a) // inner
        return tuple(_dot(a[row::rows], column) for column in _columns(b, inner) for row in range(rows))

    def sources(a: Value, b: Value) -> list[Value]:
        rows = len(a) // inner
        return [a[row::rows] + column for column in _columns(b, inner) for row in range(rows)]

    return lower_on_values(multiply, low, i, sources)


def _cofactor(matrix: Columns, column: int, row: int) -> Array:
    minor = [c[:row] + c[row + 1 :] for n, c in enumerate(matrix) if n != column]
    return _determinant(minor) * (-1) ** (column + row)


def _determinant(matrix: Columns) -> Array:
    if len(matrix) == 1:
        return matrix[0][0]
    return _dot(matrix[0], tuple(_cofactor(matrix, 0, row) for row in range(len(matrix))))


def _inverse(matrix: Columns) -> Value:
    size, determinant = range(len(matrix)), _determinant(matrix)
    return tuple(_cofactor(matrix, row, column) / determinant for column in size for row in size)


@lowers("GLSL.Determinant", "GLSL.MatrixInverse")
def _of_square_matrix(low: Lowering, i: Instruction) -> Step:
    size, function = low.type(i.args[0]).count, _determinant if i.op == "GLSL.Determinant" else _inverse
    return lower_on_values(lambda matrix: function(_columns(matrix, size)), low, i)
