"""A case: one dispatch, and what it must give."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Expect:
    """An expected array with bounds of its own. Only elements where `mask` is true are compared."""

    array: ArrayLike
    rtol: float | None = None
    atol: float | None = None
    rel_l2: float | None = None
    mask: ArrayLike | None = None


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
