"""A case: one dispatch, and what it must give."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Expect:
    """An expected array with bounds of its own. Only elements where `mask` is true are compared."""

    array: ArrayLike
    rtol: float | None = None
    atol: float | None = None
    rel_l2: float | None = None
    mask: ArrayLike | None = None

    def __post_init__(self) -> None:
        _check_bounds(self)
        if np.asarray(self.array).dtype.kind not in "biufcV":
            raise TypeError(f"what is expected must be an array of numbers, not {self.array!r:.40}")


@dataclass(frozen=True)
class Case:
    """`scratch` buffers are never compared. Each is an array, or a `(shape, dtype)` pair.

    `flops` and `bytes` serve `shadergen bench`; `bytes` defaults to the size of all the buffers.
    """

    name: str
    grid: int | Sequence[int]
    args: Mapping[str, Any] = field(default_factory=dict)
    expected: Mapping[str, ArrayLike | Expect] = field(default_factory=dict)
    _: KW_ONLY
    rtol: float | None = None
    atol: float | None = None
    rel_l2: float | None = None
    constants: Mapping[str, Any] = field(default_factory=dict)
    scratch: Mapping[str, Any] = field(default_factory=dict)
    shape_class: str | None = None
    flops: float | None = None
    bytes: int | None = None

    def __post_init__(self) -> None:
        """Checked here, so that a mistake is reported at its line of the cases file."""
        _check_bounds(self)
        for name in ("args", "expected", "constants", "scratch"):
            if not isinstance(given := getattr(self, name), Mapping) or not all(isinstance(key, str) for key in given):
                raise TypeError(f"{name} must map the shader's names to values, not be a {type(given).__name__}")
        for value in self.expected.values():
            if not isinstance(value, Expect):
                Expect(value)
        for value in self.scratch.values():
            if isinstance(value, tuple):
                shape, dtype = value
                np.broadcast_to(np.zeros((), dtype), shape)


def _check_bounds(holder: Expect | Case) -> None:
    for name in ("rtol", "atol", "rel_l2"):
        bound = getattr(holder, name)
        if bound is not None and (np.ndim(bound) or not bound >= 0):
            raise ValueError(f"{name} must be one number, at least 0")
