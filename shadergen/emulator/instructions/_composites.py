"""Building and taking apart vectors, matrices, arrays and structs, and products of matrices."""

from typing import TYPE_CHECKING

import numpy as np

from shadergen.emulator._registry import instruction, on_values
from shadergen.emulator._values import Value, dtype_of, gather, lift, parts, poison, replaced
from shadergen.emulator.instructions._arithmetic import dot
from shadergen.spirv._module import Instruction

if TYPE_CHECKING:
    from shadergen.emulator._machine import Machine


@instruction("OpUndef")
def _undefined(m: "Machine", i: Instruction) -> Value:
    return m.filled(m.types[i.type], poison)


@instruction("OpConstantNull")
def _null(m: "Machine", i: Instruction) -> Value:
    return m.filled(m.types[i.type], lambda dtype: np.zeros(1, dtype))


@instruction("OpCopyObject", "OpCopyLogical")
def _copy(m: "Machine", i: Instruction) -> Value:
    return m.values[i.args[0]]


@instruction("OpCompositeConstruct", "OpConstantComposite", "OpSpecConstantComposite")
def _construct(m: "Machine", i: Instruction) -> Value:
    if m.types[i.type].kind == "vector":  # its constituents may be shorter vectors
        return tuple([part for id in i.args for part in parts(m.values[id])])
    return tuple([m.values[id] for id in i.args])


@instruction("OpCompositeExtract")
def _extract(m: "Machine", i: Instruction) -> Value:
    value = m.values[i.args[0]]
    for index in i.args[1:]:
        value = value[index]
    return value


@instruction("OpCompositeInsert")
def _insert(m: "Machine", i: Instruction) -> Value:
    def inserted(value: Value, path: tuple[int, ...]) -> Value:
        return replaced(value, path[0], inserted(value[path[0]], path[1:])) if path else m.values[i.args[0]]

    return inserted(m.values[i.args[1]], i.args[2:])


@instruction("OpVectorShuffle")
def _shuffle(m: "Machine", i: Instruction) -> Value:
    both = m.values[i.args[0]] + m.values[i.args[1]]
    return tuple([both[n] if n < len(both) else poison(dtype_of(m.types[i.type])) for n in i.args[2:]])


@on_values("OpVectorExtractDynamic")
def _extract_dynamic(vector: Value, index: Value) -> Value:
    if index.size == 1 and index[0] < len(vector):
        return vector[int(index[0])]
    return gather([*vector, poison(vector[0].dtype)], index)


@on_values("OpVectorInsertDynamic")
def _insert_dynamic(vector: Value, component: Value, index: Value) -> Value:
    return tuple(np.where(index == n, component, old) for n, old in enumerate(vector))


@on_values("OpTranspose")
def transpose(matrix: Value) -> Value:
    return tuple(zip(*matrix, strict=True))


@on_values("OpVectorTimesMatrix")
def _vector_times_matrix(vector: Value, matrix: Value) -> Value:
    return tuple(dot(vector, column) for column in matrix)


@on_values("OpMatrixTimesVector")
def _matrix_times_vector(matrix: Value, vector: Value) -> Value:
    return _vector_times_matrix(vector, transpose(matrix))


@on_values("OpMatrixTimesMatrix")
def _matrix_times_matrix(left: Value, right: Value) -> Value:
    return tuple(_matrix_times_vector(left, column) for column in right)


@on_values("OpOuterProduct")
def _outer_product(column: Value, row: Value) -> Value:
    return tuple(lift(np.multiply, column, factor) for factor in row)
