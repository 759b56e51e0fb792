"""What a caller hands to the emulator: one dispatch, and the memory that it works on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import ImageFormat
from shadergen.manifest import Member, Scalar

# Buffer addresses lie this far apart, so that a stray address still tells which buffer it was meant for.
ADDRESS_STEP = 1 << 40

AddressMode = Literal["repeat", "mirrored_repeat", "clamp_to_edge", "clamp_to_border", "mirror_clamp_to_edge"]


@dataclass(eq=False)
class Storage:
    """Bytes, which a dispatch updates in place. Resources that share a Storage alias one another.

    `defined` has a bit set for each defined bit of `data`, so fresh zero pages mean "never written". None means that
    all are defined; a dispatch may replace it by an array.
    """

    data: NDArray[np.uint8]
    defined: NDArray[np.uint8] | None = None

    @classmethod
    def unwritten(cls, data: NDArray[np.uint8]) -> "Storage":
        return cls(data, np.zeros(data.shape, np.uint8))

    def copy(self) -> "Storage":
        return Storage(self.data.copy(), None if self.defined is None else self.defined.copy())


@dataclass(frozen=True)
class Sampler:
    linear: bool = False
    address_modes: tuple[AddressMode, AddressMode, AddressMode] = ("clamp_to_edge", "clamp_to_edge", "clamp_to_edge")
    border: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)
    normalized: bool = True  # coordinates run from 0 to 1, and not in texels


@dataclass(eq=False)
class Resource:
    """A buffer, or with a `format` an image or a texel buffer."""

    name: str
    storage: Storage
    offset: int = 0
    size: int = -1  # by default, up to the end of the storage
    format: ImageFormat | None = None
    extent: tuple[int, ...] = ()  # width, height and depth, without the axes that it lacks; then an array's layers
    members: Sequence[Member] = ()  # of its block, to name them in messages
    alias_members: Sequence[Sequence[Member]] = ()  # of the other blocks that are declared at its binding
    output: bool | NDArray[np.bool_] = False  # whether it must end up defined, or which of its bytes must
    may_stay_unwritten: bool = False  # of an output: then only an undefined value that is stored in it is a fault
    itemsize: int = 1  # messages count an output in elements of this size
    sampler: Sampler | None = None  # of a combined image and sampler; None stands for `Sampler()`
    swizzle: str = "rgba"  # for each component of a texel that is read, one of "rgba01"

    def __post_init__(self) -> None:
        if self.size < 0:
            self.size = self.storage.data.size - self.offset

    @property
    def data(self) -> NDArray[np.uint8]:
        return self.storage.data[self.offset : self.offset + self.size]


Descriptor = Resource | Sampler | None  # None where the host has written nothing


@dataclass
class Dispatch:
    spirv: bytes
    groups: tuple[int, int, int]
    bindings: Mapping[tuple[int, int], Sequence[Descriptor]]  # by set and binding; several in an array of descriptors
    push: bytes = b""
    constants: Mapping[int, Scalar] = field(default_factory=dict)  # by id
    addressed: Mapping[int, Resource] = field(default_factory=dict)  # by their address over ADDRESS_STEP
    variable_names: Sequence[str] = ()  # as in the manifest's interface
    push_members: Sequence[Member] = ()
    entry: str = ""  # the entry point's name; by default the first
    base: tuple[int, int, int] = (0, 0, 0)  # the first workgroup, as in vkCmdDispatchBase
    push_defined: bytes | None = None  # as `Storage.defined`, if `push` has gaps

    def resources(self) -> Iterator[Resource]:
        for descriptors in self.bindings.values():
            yield from (descriptor for descriptor in descriptors if isinstance(descriptor, Resource))
        yield from self.addressed.values()

    def with_resources(self, change: Callable[[Resource], Resource]) -> "Dispatch":
        bindings = {
            place: [change(found) if isinstance(found, Resource) else found for found in descriptors]
            for place, descriptors in self.bindings.items()
        }
        return replace(self, bindings=bindings, addressed={n: change(found) for n, found in self.addressed.items()})

    def copy(self) -> "Dispatch":
        """With storages of its own."""
        copies = {storage: storage.copy() for storage in {resource.storage for resource in self.resources()}}
        return self.with_resources(lambda resource: replace(resource, storage=copies[resource.storage]))
