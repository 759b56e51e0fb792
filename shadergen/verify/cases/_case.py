"""A case: one dispatch, and what it must give."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Expect:
    """An expected array with bounds of its own. Only elements where `mask` is true are compared."""

    array: Any
    rtol: float | None = None
    atol: float | None = None
    rel_l2: float | None = None
    mask: ArrayLike | None = None

    def __post_init__(self) -> None:
        _check_bounds(self)
        if not is_by_member(self.array) and np.asarray(self.array).dtype.kind not in "biufcV":
            raise TypeError(f"what is expected must be an array of numbers, not {self.array!r:.40}")


@dataclass(frozen=True)
class Case:
    """One dispatch, over `grid` work items or over `groups` workgroups.

    `outputs` are checked and compared between runs, but have no reference. `scratch` buffers are never compared.
    Each of those is an array, or a `(shape, dtype)` pair for one that starts unwritten. `widths` are the subgroup
    sizes that the case's constants are meant for. `robust` is the kernel file's key, for this case alone.

    `flops` and `bytes` serve `shadergen bench`; `bytes` defaults to the size of all the buffers.
    """

    name: str
    grid: int | Sequence[int] | None = None
    args: Mapping[str, Any] = field(default_factory=dict)
    expected: Mapping[str, ArrayLike | Expect] = field(default_factory=dict)
    _: KW_ONLY
    rtol: float | None = None
    atol: float | None = None
    rel_l2: float | None = None
    constants: Mapping[Any, Any] = field(default_factory=dict)
    scratch: Mapping[str, Any] = field(default_factory=dict)
    shape_class: str | None = None
    flops: float | None = None
    bytes: int | None = None
    groups: int | Sequence[int] | None = None
    outputs: Mapping[str, Any] = field(default_factory=dict)
    widths: Sequence[int] = ()
    robust: bool = False

    def __post_init__(self) -> None:
        """Checked here, so that a mistake is reported at its line of the cases file."""
        _check_bounds(self)
        if (self.grid is None) == (self.groups is None):
            raise TypeError("a case needs either a grid of work items or `groups`, and not both")
        if not set(self.widths) <= {4, 8, 16, 32, 64, 128}:
            raise ValueError("each width must be a power of two from 4 to 128")
        for name in ("args", "expected", "constants", "scratch", "outputs"):
            keys = (str, int, np.integer) if name == "constants" else str
            if not isinstance(given := getattr(self, name), Mapping) or not all(isinstance(key, keys) for key in given):
                raise TypeError(f"{name} must map the shader's names to values, not be a {type(given).__name__}")
        for value in _each_descriptor(self.expected):
            if not isinstance(value, Expect):
                Expect(value)
        for value in (*_each_descriptor(self.scratch), *_each_descriptor(self.outputs)):
            if isinstance(value, tuple):
                shape, dtype = value
                if np.broadcast_to(np.zeros((), dtype), shape).dtype.hasobject:
                    raise TypeError("an output must hold numbers, not objects")


def _each_descriptor(values: Mapping[str, Any]) -> Iterator[Any]:
    """An array of descriptors takes a list, whose arrays may differ in length."""
    for value in values.values():
        is_several = isinstance(value, list) and any(isinstance(item, np.ndarray | Expect) for item in value)
        yield from value if is_several else [value]


def is_by_member(value: Any) -> bool:
    """Whether it gives a block, or an array of structs, as mappings."""
    return isinstance(value, Mapping) or (isinstance(value, list | tuple) and bool(value) and is_by_member(value[0]))


def _check_bounds(holder: Expect | Case) -> None:
    for name in ("rtol", "atol", "rel_l2"):
        bound = getattr(holder, name)
        if bound is not None and (np.ndim(bound) or not bound >= 0):
            raise ValueError(f"{name} must be one number, at least 0")
