"""What a caller hands to the emulator: one dispatch, and the memory that it works on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import ImageFormat
from shadergen.manifest import Member, Scalar

# Buffer addresses lie this far apart, so that a stray address still tells which buffer it was meant for.
ADDRESS_STEP = 1 << 40


@dataclass(eq=False)
class Storage:
    """Bytes, which a dispatch updates in place. Resources that share a Storage alias one another."""

    data: NDArray[np.uint8]
    undefined: NDArray[np.uint8] | None = None  # has a bit set for each undefined bit of `data`

    @classmethod
    def unwritten(cls, data: NDArray[np.uint8]) -> "Storage":
        return cls(data, np.full(data.shape, 0xFF, np.uint8))


@dataclass(eq=False)
class Resource:
    """A buffer or an image."""

    name: str
    storage: Storage
    offset: int = 0
    size: int = -1  # by default, up to the end of the storage
    format: ImageFormat | None = None
    extent: tuple[int, ...] = ()  # an image's width, height and depth, without the axes that it lacks
    members: Sequence[Member] = ()  # of its block, to name them in messages
    output: bool | NDArray[np.bool_] = False  # whether it must end up defined, or which of its bytes must
    may_stay_unwritten: bool = False  # of an output: then only an undefined value that is stored in it is a fault
    itemsize: int = 1  # messages count an output in elements of this size

    def __post_init__(self) -> None:
        if self.size < 0:
            self.size = self.storage.data.size - self.offset


@dataclass
class Dispatch:
    spirv: bytes
    groups: tuple[int, int, int]
    bindings: Mapping[tuple[int, int], Resource]  # by set and binding
    push: bytes = b""
    constants: Mapping[int, Scalar] = field(default_factory=dict)  # by id
    addressed: Mapping[int, Resource] = field(default_factory=dict)  # by their address over ADDRESS_STEP
    variable_names: Sequence[str] = ()  # as in the manifest's interface
    push_members: Sequence[Member] = ()
