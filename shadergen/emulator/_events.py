"""What execution announces, and what the checkers that listen report."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from shadergen.emulator._lanes import Batch, Mask
from shadergen.emulator._layouts import Layout
from shadergen.emulator._memory import Memory
from shadergen.emulator._pointers import Allocation, Pointer
from shadergen.emulator._values import Array, Partial, Value
from shadergen.manifest import FindingKind

DEVICE, WORKGROUP, SUBGROUP, INVOCATION, QUEUE_FAMILY = 1, 2, 3, 4, 5  # SPIR-V's scopes
STORED = "it is stored"  # the `other_role` of an undefined value that stays in an output
_MOST_FAULTS = 200


class Robust(NamedTuple):
    """The stray accesses that the host has made harmless, and which are therefore no fault."""

    reads: bool = False  # of buffers
    writes: bool = False  # to buffers, as with robustBufferAccess2
    images: bool = False


class Reach(IntEnum):
    """Whom an access can be made visible to."""

    PRIVATE = 0  # under the Vulkan memory model nobody; under GLSL's older one, the workgroup
    WORKGROUP = 1
    DEVICE = 2


class Fault(Struct, frozen=True):
    """A finding, before it is traced to its source. A site is an instruction's position in `Module.body`."""

    kind: FindingKind
    message: str
    site: int
    severity: Literal["error", "warning"] = "error"
    names: tuple[str, ...] = ()  # of the buffers and variables concerned
    other_site: int | None = None
    other_role: str = ""  # what happens at the other site
    cause: str = ""  # tells apart the faults of one kind at one site

    @property
    def identity(self) -> tuple[object, ...]:
        """The same for every example of one fault in one module."""
        return self.kind, self.site, self.other_site, self.severity, self.names, self.cause


class Faults:
    """Keeps the first example of each fault."""

    def __init__(self) -> None:
        self.found: dict[object, Fault] = {}

    def add(self, fault: Fault) -> None:
        if len(self.found) < _MOST_FAULTS or (fault.severity == "error" and len(self.found) < 2 * _MOST_FAULTS):
            self.found.setdefault(fault.identity, fault)


class Origin(NamedTuple):
    """Where a value became undefined, and what it is, such as "a shift by the width or more"."""

    site: int
    what: str
    name: str = ""


@dataclass(eq=False)
class Access:
    """A load, store or atomic operation on memory that invocations share. It is announced before it happens."""

    site: int
    allocation: Allocation
    memory: Memory
    base: int
    varying: Array | None
    layout: Layout
    mask: Mask
    reach: Reach
    values: tuple[Value, ...] = ()  # what a store writes

    @cached_property
    def invocations(self) -> Array:
        """For each active lane, its number in the whole dispatch."""
        numbers = self.mask.batch.invocation_numbers
        return numbers if self.mask.full else numbers.take(self.mask.lanes)

    @cached_property
    def offsets(self) -> Array:
        """For each active lane, where in the memory it starts."""
        return self.mask.pick(self.memory.offsets(self.base, self.varying))


class Atomic(NamedTuple):
    access: Access
    scope: int
    semantics: int
    reads: bool
    writes: bool
    compares: bool


class Listener:
    """A checker overrides what concerns it. One instance lasts for a whole dispatch."""

    def start_batch(self, batch: Batch) -> None: ...

    def end_batch(self) -> None: ...

    def end_dispatch(self) -> None: ...

    def load(self, access: Access) -> None: ...

    def store(self, access: Access) -> None: ...

    def atomic(self, atomic: Atomic) -> None: ...

    def fence(self, mask: Mask, scope: int, semantics: int) -> None: ...

    def barrier(self, site: int, mask: Mask, scope: int, memory_scope: int, semantics: int) -> None: ...

    def stray(self, site: int, mask: Mask, verb: str, pointer: Pointer, lanes: Array) -> None:
        """In `lanes`, the pointer is outside its allocation, or one of its indices is outside an array."""

    def stray_texel(self, site: int, mask: Mask, verb: str, image: Allocation, position: Value, lanes: Array) -> None:
        """`position` ends with the mip level if the instruction has one."""

    def stray_address(self, site: int, mask: Mask, verb: str, addresses: Array) -> None:
        """The addresses lie near no buffer."""

    def alignment(self, site: int, mask: Mask, what: str, name: str, values: Array, alignment: int) -> None:
        """The instruction promises that `values` are multiples of `alignment`."""

    def decides(self, site: int, mask: Mask, what: str, value: Partial) -> None:
        """A value that is undefined in an active lane picks an address or a branch."""

    def whole_subgroups(self, site: int, mask: Mask, what: str, varies: Array) -> None:
        """The instruction needs all lanes of a subgroup, and the same operands in each. In `varies` they differ."""

    def printf(self, mask: Mask, format: str, arguments: list[Value]) -> None: ...
