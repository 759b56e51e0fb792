"""Reflection: all that the manifest says about a module, before and after specialization."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from shadergen.base.interface import Interface, Matrix, MatrixType, Needs, Scalar
from shadergen.spirv._binary import SpirvError
from shadergen.spirv._formulas import Formulas, Node, constant_ids, evaluate
from shadergen.spirv._interface import RESOURCES, read_interface, slot_of
from shadergen.spirv._needs import read_needs
from shadergen.spirv._outline import Outline

_SCOPES = {2: "workgroup", 3: "subgroup"}
_USES = ("A", "B", "accumulator")


class Specialized(NamedTuple):
    local_size: tuple[int, int, int]
    shared_bytes: int
    needs: Needs
    problem: str | None  # why these values make the module invalid, if they do


class _Shape(msgspec.Struct, frozen=True):
    """A cooperative-matrix type or product, before specialization."""

    sizes: tuple[int, ...]  # the nodes for a product's M, N and K, or a type's rows, columns and use; then the scope
    types: tuple[str, ...]


class Reflection(msgspec.Struct, frozen=True):
    """Sizes are the indices of nodes, since they may depend on specialization constants."""

    interface: Interface
    needs: Needs
    nodes: list[Node]
    local_size: tuple[int, ...]
    shared_bytes: int
    products: list[_Shape]
    matrix_types: list[_Shape]
    array_lengths: list[tuple[int, bool]]  # of the arrays that constants size, and whether each is signed
    descriptor_arrays: list[tuple[int, int, list[int]]]  # those that constants size: set, binding and lengths

    def with_descriptor_counts(self, interface: Interface, constants: Mapping[int, Scalar]) -> Interface:
        """`interface` is this module's, perhaps with more names. Its arrays get the lengths that `constants` give."""
        if not self.descriptor_arrays:
            return interface
        values = evaluate(self.nodes, constants)
        counts = {(set, at): math.prod(values[node] for node in nodes) for set, at, nodes in self.descriptor_arrays}
        bindings = (
            msgspec.structs.replace(b, count=counts.get((b.set, b.binding), b.count)) for b in interface.bindings
        )
        return msgspec.structs.replace(interface, bindings=tuple(bindings))

    def specialize(self, constants: Mapping[int, Scalar], undecided: Collection[int] = ()) -> Specialized:
        """A size that depends on an `undecided` constant is only a placeholder, and so is never a problem."""
        values = evaluate(self.nodes, constants)
        matrices, matrix_types = set(), set()
        for product in self.products:
            m, n, k, scope = (values[node] for node in product.sizes)
            a, b, c, result = product.types
            matrices.add(Matrix(m, n, k, a, b, c, result, _SCOPES.get(scope, str(scope))))
        for type in self.matrix_types:
            rows, columns, use, scope = (values[node] for node in type.sizes)
            matrix_types.add(MatrixType(rows, columns, type.types[0], _USES[use], _SCOPES.get(scope, str(scope))))
        x, y, z = (values[node] for node in self.local_size)
        needs = msgspec.structs.replace(
            self.needs, matrices=tuple(sorted(matrices)), matrix_types=tuple(sorted(matrix_types))
        )
        return Specialized((x, y, z), values[self.shared_bytes], needs, self._problem(values, set(undecided)))

    def _problem(self, values: list[int], undecided: set[int]) -> str | None:
        def is_decided(nodes: Sequence[int]) -> bool:
            return undecided.isdisjoint(constant_ids(self.nodes, nodes))

        local_size = tuple(values[node] for node in self.local_size)
        if not all(0 < size < 2**32 for size in local_size) and is_decided(self.local_size):
            return f"the local size is {local_size}; each must be at least 1"
        for node, signed in self.array_lengths:
            bits = self.nodes[node][1]
            length = values[node] - (values[node] >> (bits - 1) << bits) * signed
            if not 0 < length < 2**31 and is_decided([node]):
                return f"{self._named([node])} gives an array {length or 'no'} elements"
        for type in self.matrix_types:
            if not all(values[node] for node in type.sizes[:2]) and is_decided(type.sizes):
                return f"{self._named(type.sizes[:2])} gives a cooperative matrix no elements"
        return None

    def _named(self, nodes: Sequence[int]) -> str:
        ids = constant_ids(self.nodes, nodes)
        return "the value of " + " and ".join(c.name or f"id {c.id}" for c in self.interface.constants if c.id in ids)

    def sizes_set_by(self, constants: set[int], *, tile_is_local_size: bool) -> dict[str, tuple[int, ...]]:
        """The sizes in a variant's entry that depend on any of these constants, each with the ids of those."""
        if not constants:
            return {}
        sizes = {
            "local_size": constant_ids(self.nodes, self.local_size),
            "shared_bytes": constant_ids(self.nodes, [self.shared_bytes]),
            "matrices": constant_ids(self.nodes, [n for type in self.matrix_types for n in type.sizes]),
            "arrays": constant_ids(self.nodes, [node for node, _ in self.array_lengths]),
        }
        sizes["tile"] = sizes["local_size"] if tile_is_local_size else set()
        return {size: tuple(sorted(ids & constants)) for size, ids in sizes.items() if ids & constants}


def reflect(unoptimized: bytes | Outline, shipped: bytes, features: Iterable[str] = ()) -> Reflection:
    """Names come from the unoptimised module, since optimising strips them; the rest from what ships."""
    try:
        named = unoptimized if isinstance(unoptimized, Outline) else Outline(unoptimized)
        return _reflect(named, named if shipped == named.data else Outline(shipped), features)
    except (LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise SpirvError(f"malformed SPIR-V: {type(error).__name__}: {error}") from None


@lru_cache(maxsize=64)
def reflect_alone(spirv: bytes) -> Reflection:
    """For a module with no unoptimised twin. It has only the names that it holds itself."""
    return reflect(spirv, spirv)


def _reflect(named: Outline, shipped: Outline, features: Iterable[str]) -> Reflection:
    formulas, interface = Formulas(shipped), read_interface(named, shipped)
    local_size, shared_bytes = _local_size(shipped, formulas), _shared_bytes(shipped, formulas)
    products, matrix_types, lengths = _products(shipped, formulas), [], {}
    for type in shipped.types_made_by("OpTypeCooperativeMatrixKHR"):
        matrix_types.append(_Shape(tuple(map(formulas.constant, (*type.shape[1:], type.shape[0]))), (type.scalar,)))
    needs = read_needs(shipped, interface, features, formulas.unknown)
    for type in shipped.types_made_by("OpTypeArray"):
        if (length := shipped.declared[type.length]).op != "OpConstant":
            lengths[formulas.constant(type.length)] = shipped.types[length.type].scalar[0] == "i"
    arrays = list(lengths.items()), list(_descriptor_arrays(shipped, formulas)) if lengths else []
    return Reflection(interface, needs, formulas.nodes, local_size, shared_bytes, products, matrix_types, *arrays)


def _descriptor_arrays(module: Outline, formulas: Formulas) -> Iterator[tuple[int, int, list[int]]]:
    for variable in module.variables(*RESOURCES):
        type, lengths = module.types.get(module.types[variable.type].pointee), []
        while type and type.kind == "array":
            lengths.append(type.length)
            type = type.element
        if any(module.declared[id].op != "OpConstant" for id in lengths) and (slot := slot_of(module, variable.result)):
            yield *slot, [formulas.constant(id) for id in lengths]


def _local_size(module: Outline, formulas: Formulas) -> tuple[int, ...]:
    if "WorkgroupSize" in module.builtins:  # it overrides the execution mode
        return tuple(formulas.constant(module.builtins["WorkgroupSize"], axis) for axis in range(3))
    if "LocalSizeId" in module.modes:
        return tuple(map(formulas.constant, module.modes["LocalSizeId"]))
    return tuple(map(formulas.value, module.modes.get("LocalSize", (1, 1, 1))))


def _shared_bytes(module: Outline, formulas: Formulas) -> int:
    used = [variable for variable in module.variables("Workgroup") if module.is_used(variable.result)]
    held = [module.types[module.types[variable.type].pointee] for variable in used]
    if any("Block" in module.decorations[type.id] for type in held):  # shared blocks overlay one another
        return formulas.node("max", formulas.value(0), *(formulas.size(type)[0] for type in held))
    return formulas.packed(held)[0]


def _products(module: Outline, formulas: Formulas) -> list[_Shape]:
    products: dict[_Shape, None] = {}
    for i in module.functions["OpCooperativeMatrixMulAddKHR"]:
        a, b, c, result = map(module.type_of, (*i.args[:3], i.result))
        sizes = tuple(map(formulas.constant, (a.shape[1], b.shape[2], a.shape[2], a.shape[0])))
        products[_Shape(sizes, (a.scalar, b.scalar, c.scalar, result.scalar))] = None
    return list(products)
