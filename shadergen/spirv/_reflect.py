"""Reflection: all that the manifest says about a module, before and after specialization."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from shadergen.manifest import Interface, Matrix, Needs, Scalar
from shadergen.spirv._formulas import Formulas, Node, constant_ids, evaluate
from shadergen.spirv._interface import read_interface
from shadergen.spirv._module import Module, SpirvError
from shadergen.spirv._needs import read_needs
from shadergen.spirv._types import Type, read_types

_SCOPES = {2: "workgroup", 3: "subgroup"}


class Specialized(NamedTuple):
    local_size: tuple[int, int, int]
    shared_bytes: int
    needs: Needs


class _Product(msgspec.Struct, frozen=True):
    sizes: tuple[int, ...]  # the nodes for M, N, K and the scope
    types: tuple[str, ...]


class Reflection(msgspec.Struct, frozen=True):
    interface: Interface
    needs: Needs
    nodes: list[Node]
    local_size: tuple[int, ...]
    shared_bytes: int
    products: list[_Product]

    def specialize(self, constants: Mapping[int, Scalar]) -> Specialized:
        values = evaluate(self.nodes, constants)
        matrices = set()
        for product in self.products:
            m, n, k, scope = (values[node] for node in product.sizes)
            a, b, c, result = product.types
            matrices.add(Matrix(m, n, k, a, b, c, result, _SCOPES.get(scope, str(scope))))
        x, y, z = (values[node] for node in self.local_size)
        needs = msgspec.structs.replace(self.needs, matrices=tuple(sorted(matrices)))
        return Specialized((x, y, z), values[self.shared_bytes], needs)

    def shaping_constants(self) -> dict[str, set[int]]:
        """The ids of the constants that shape each thing that the manifest fixes."""
        return {
            "the local size": constant_ids(self.nodes, self.local_size),
            "shared memory": constant_ids(self.nodes, [self.shared_bytes]),
            "a cooperative matrix": constant_ids(self.nodes, [n for p in self.products for n in p.sizes]),
        }


def reflect(unoptimized: bytes, shipped: bytes, features: Iterable[str] = ()) -> Reflection:
    """Names come from the unoptimised module, since optimising strips them; the rest from what ships."""
    try:
        named = Module(unoptimized)
        return _reflect(named, named if shipped == unoptimized else Module(shipped), features)
    except (LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise SpirvError(f"malformed SPIR-V: {type(error).__name__}: {error}") from None


def _reflect(named: Module, shipped: Module, features: Iterable[str]) -> Reflection:
    types = read_types(shipped)
    formulas = Formulas(shipped, types)
    local_size = local_size_nodes(shipped, formulas)
    shared_bytes = _shared_bytes(shipped, types, formulas)
    products = _products(shipped, types, formulas) if "CooperativeMatrixKHR" in shipped.capabilities else []
    return Reflection(
        read_interface(named, shipped, list(shipped.bodies(only={"OpArrayLength", "OpVariable"}))),
        read_needs(shipped, types, features, formulas.unknown),
        formulas.nodes,
        local_size,
        shared_bytes,
        products,
    )


def local_size_nodes(module: Module, formulas: Formulas) -> tuple[int, ...]:
    if "WorkgroupSize" in module.builtins:  # it overrides the execution mode
        return tuple(formulas.constant(module.builtins["WorkgroupSize"], axis) for axis in range(3))
    if "LocalSizeId" in module.modes:
        return tuple(map(formulas.constant, module.modes["LocalSizeId"]))
    return tuple(map(formulas.value, module.modes.get("LocalSize", (1, 1, 1))))


def _shared_bytes(module: Module, types: dict[int, Type], formulas: Formulas) -> int:
    variables = module.variables("Workgroup")
    live = module.body_words if variables else set()
    held = [types[types[variable.type].pointee] for variable in variables if variable.result in live]
    if any("Block" in module.decorations[type.id] for type in held):  # shared blocks overlay one another
        return formulas.node("max", formulas.value(0), *(formulas.size(type)[0] for type in held))
    return formulas.packed(held)[0]


def _products(module: Module, types: dict[int, Type], formulas: Formulas) -> list[_Product]:
    body = list(module.bodies())
    type_of = {i.result: i.type for i in (*module.declared.values(), *body)}
    products: dict[_Product, None] = {}
    for i in body:
        if i.op == "OpCooperativeMatrixMulAddKHR":
            # Each type's operands are its component type, scope, rows, columns and use.
            a, b, c, result = (module.declared[type_of[id]].args for id in (*i.args[:3], i.result))
            sizes = tuple(map(formulas.constant, (a[2], b[3], a[3], a[1])))
            products[_Product(sizes, tuple(types[matrix[0]].scalar for matrix in (a, b, c, result)))] = None
    return list(products)
