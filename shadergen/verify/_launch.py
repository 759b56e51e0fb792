"""Turns a case into what either executor takes: checked arguments and the bytes of each buffer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadergen._errors import ArgumentError
from shadergen.manifest import Binding, Manifest, Scalar, Variant
from shadergen.runtime._arguments import Signature, constants_for, element_types
from shadergen.verify._case import Case, Expect

Bytes = NDArray[np.uint8]


class TooLarge(Exception):
    """A case that this executor cannot hold. It is counted as skipped."""


@dataclass(frozen=True)
class Slot:
    """A bound buffer. With no `expect`, it is an input that must not change, unless it is `scratch`."""

    binding: Binding
    initial: NDArray[Any]
    expect: Expect | None
    scratch: bool


@dataclass(frozen=True)
class Launch:
    grid: Any
    constants: dict[str, Scalar]
    push: bytes
    slots: list[Slot]
    unbound: list[tuple[str, NDArray[Any], Expect]]  # expected of buffers that the shader never touches


def poisoned(like: NDArray[Any]) -> NDArray[Any]:
    """An array that differs from `like` in every element, so that one never written cannot pass."""
    if like.dtype.kind == "f":
        return np.where(np.isnan(like), 12345, np.nan).astype(like.dtype)
    flipped = np.ascontiguousarray(like).reshape(-1).view(np.uint8) ^ np.uint8(0xA5)
    return flipped.view(like.dtype).reshape(like.shape)


def prepare(manifest: Manifest, variant: Variant, case: Case) -> Launch:
    signature = Signature(variant.name, manifest.interfaces[variant.interface])

    def canonical(name: str) -> str:
        return signature.bindings[name].name if name in signature.bindings else name

    arguments = {canonical(name): value for name, value in case.args.items()}
    for name, value in case.scratch.items():
        arguments[canonical(name)] = poisoned(np.zeros(*value)) if isinstance(value, tuple) else value
    expected, has_f64 = {}, "Float64" in manifest.needs[variant.needs].capabilities
    for name, value in case.expected.items():
        name, expect = canonical(name), _with_bounds(value, case)
        array, expected[name] = np.asarray(expect.array), expect
        if name not in arguments:
            binding = signature.bindings.get(name)
            with np.errstate(over="ignore"):
                arguments[name] = poisoned(
                    array.astype(_output_type(binding, array.dtype, has_f64)) if binding else array
                )
        elif np.size(arguments[name]) != array.size:
            raise ArgumentError(f"{name} has {np.size(arguments[name])} elements, but {array.size} are expected")
    bound, push = signature.bind(arguments)
    scratch = set(map(canonical, case.scratch))
    slots = [
        Slot(binding, value, expected.pop(binding.name, None), binding.name in scratch) for binding, value in bound
    ]
    unbound = [(name, np.asarray(arguments[name]), expect) for name, expect in expected.items()]
    return Launch(case.grid, constants_for(manifest, variant, case.constants), push, slots, unbound)


def _output_type(binding: Binding, expected: np.dtype[Any], has_f64: bool) -> np.dtype[Any]:
    """A float64 reference is compared as it is with an output of the shader's own type."""
    floats = [dtype for dtype in element_types(binding) if dtype.kind == "f"]
    if expected == np.float64 and binding.element == "struct" and not has_f64:
        raise ArgumentError(f"{binding.name} holds structs, so what is expected must have their type, not float64")
    return floats[0] if expected == np.float64 and floats and expected not in floats else expected


def _as_expect(value: Any) -> Expect:
    return value if isinstance(value, Expect) else Expect(value)


def _with_bounds(value: Any, case: Case) -> Expect:
    """Beside floats, a case's relative bounds are not meant for its integers, such as indices."""
    own = _as_expect(value)
    if (own.rtol, own.atol, own.rel_l2) != (None, None, None):
        return own
    kinds = {np.asarray(_as_expect(other).array).dtype.kind for other in case.expected.values()}
    if "f" in kinds and np.asarray(own.array).dtype.kind in "iu":
        return Expect(own.array, atol=case.atol, mask=own.mask)
    return Expect(own.array, case.rtol, case.atol, case.rel_l2, own.mask)
