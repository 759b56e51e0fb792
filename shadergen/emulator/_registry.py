"""The table of handlers. A handler takes the machine and an instruction, and returns its result."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from shadergen.emulator._values import Array, Value, dtype_of, lift, signed, unsigned
from shadergen.spirv._module import Instruction

if TYPE_CHECKING:
    from shadergen.emulator._machine import Machine

Handler = Callable[["Machine", Instruction], Value]
F = TypeVar("F", bound=Callable[..., Any])

# By opcode; GLSL.std.450's instructions go by "GLSL." and their name.
HANDLERS: dict[str, Handler] = {}


def instruction(*ops: str) -> Callable[[F], F]:
    def register(handler: F) -> F:
        HANDLERS.update(dict.fromkeys(ops, handler))
        return handler

    return register


def on_values(op: str) -> Callable[[F], F]:
    """Registers a function of the operands' whole values."""

    def register(function: F) -> F:
        HANDLERS[op] = lambda m, i: function(*[m.values[id] for id in i.args])
        return function

    return register


def componentwise(functions: dict[str, Callable[..., Array]]) -> None:
    """Registers functions of scalars, which then serve vectors too."""
    for op, function in functions.items():
        HANDLERS[op] = _componentwise(function)


def _componentwise(function: Callable[..., Array]) -> Handler:
    return lambda m, i: lift(function, *[m.values[id] for id in i.args])


def converting(functions: dict[str, Callable[..., Array]]) -> None:
    """The same, for functions whose first argument is the result's dtype."""
    for op, function in functions.items():
        HANDLERS[op] = _converting(function)


def _converting(function: Callable[..., Array]) -> Handler:
    def handler(m: "Machine", i: Instruction) -> Value:
        dtype = dtype_of(m.types[i.type])
        return lift(lambda *operands: function(dtype, *operands), *[m.values[id] for id in i.args])

    return handler


def as_signed(function: Callable[..., Array]) -> Callable[..., Array]:
    """`function`, reading its operands as signed integers."""

    def wrapped(*operands: Array) -> Array:
        result = function(*map(signed, operands))
        return unsigned(result) if result.dtype.kind == "i" else result

    return wrapped
