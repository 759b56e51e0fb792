"""The numbers and structs that Python shares with the interpreter. native/interface.h says what they mean."""

import struct
from ctypes import Structure, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from typing import NamedTuple

NONE = UNBOUNDED = 0xFFFFFFFF
CHUNK, MOST_LANES = 8, 4096

STARTS_WITH_BARRIER, MAY_WAIT = 1, 2
BUFFERS, SHARED, IMAGES, READ_ONLY = range(4)
INVOCATION, SUBGROUP, WORKGROUP, DEVICE = range(4)
WRITE, READ, ATOMIC_WRITE, ATOMIC_READ, NARROW_WRITE, NARROW_READ = range(6)
ACQUIRE, RELEASE, MAKE_AVAILABLE, MAKE_VISIBLE = 8, 16, 32, 64
IS_PRIVATE, IS_GUESS, IS_MATRIX, IS_POLLED, IS_DENSE = 1, 2, 4, 8, 16
FINE_ORDERING, CROSSES_GROUPS, NEEDS_CHAINS, OLD_MEMORY_MODEL = 1, 2, 4, 8
IS_READ, IS_WRITTEN, IS_SHARED, IS_ZEROED, IS_ADDRESSED, IS_BLANK, EXCUSES_READS, EXCUSES_ALL = (
    1 << n for n in range(8)
)
FLOAT, UNSIGNED, SIGNED, UNORM, SNORM = range(5)
CHECKS, FOOTPRINTS, MAY_SHARE = 1, 2, 4
UNWRITTEN_LOCAL, UNWRITTEN_MEMORY, LANE_OUTSIDE, LANE_INACTIVE, ROBUST_READ, TEXEL_TOO_LARGE, NOT_FINITE, CAUSES = (
    range(8)
)
DONE, STOPPED, OUT_OF_MEMORY, TOO_MANY_ACCESSES = range(4)

LOADS, STORES, UPDATES, COMPARES = range(4)  # from native/atomics.c

# From native/numbers.h.
NARROW_FORMATS = {"f16": 0, "bf16": 1, "f8e4m3": 2, "f8e5m2": 3, "f4e2m1": 4}
TO_NEAREST, TOWARD_ZERO, UPWARD, DOWNWARD, TO_ODD = range(5)
Combiner = IntEnum("Combiner", "ADD MUL UMIN UMAX SMIN SMAX AND OR XOR FADD FMUL FMIN FMAX REPLACE", start=0)


class FaultKind(IntEnum):
    STRAY = 0
    STRAY_TEXEL = 1
    STRAY_DESCRIPTOR = 2
    MISALIGNED = 3
    RACE = 4
    DECIDES = 5
    DECIDES_SWAP = 6
    STORES_UNDEFINED = 7
    PARTIAL_BARRIER = 8
    PARTIAL_SUBGROUP = 9
    VARYING_OPERANDS = 10
    ENDLESS = 11
    WAITS_IN_SUBGROUP = 12
    CONDITION = 13
    DENORMAL = 14


class Reason(IntEnum):
    UNORDERED = 1
    UNNAMED_STORAGE = 2
    PRIVATE = 3
    NOT_COHERENT = 4
    NARROW_SCOPE = 5
    FIRST_GUESS = 6
    RESET = 7
    SAME_VALUE = 8
    MATRIX_OWNER = 9


class Origin(NamedTuple):
    site: int
    cause: int
    name: int


class Fault(NamedTuple):
    kind: int
    site: int
    other_site: int
    region: int
    detail: int
    position: int
    group: int
    lane: int
    other_group: int
    other_lane: int
    values: tuple[int, ...]
    origins: tuple[Origin, ...]  # if `detail` is the number of a set of them


class Binding(NamedTuple):
    data: int = 0
    defined: int = 0
    size: int = 0
    flags: int = 0
    grain: int = 0
    number: int = 0
    first_element: int = 0
    element_count: int = 0
    texture: int = 0
    descriptor: int = 0


PROGRAM = struct.Struct("5P12I")
BINDING = struct.Struct("PPQ7I4x")
TEXTURE = struct.Struct("15I4f")
SETTINGS = struct.Struct("Q9I4x")
FAULT = struct.Struct("20I")
ORIGIN = struct.Struct("3I")
ORIGIN_SET = struct.Struct("2I")
STAIN = struct.Struct("PPPQQ")
FOOTPRINT = struct.Struct("4I")
RUN = struct.Struct("4q")


class Results(Structure):
    _fields_ = [
        *((name, c_uint64) for name in ("work", "most_steps")),
        *((name, c_uint32) for name in ("groups_conflict", "fault_count", "stain_count", "printed_words", "set_count")),
        ("footprint_count", c_uint32),
        ("last_store", c_uint32 * 4),
        *((name, c_void_p) for name in ("faults", "stains", "printed", "sets", "origins", "footprints", "runs")),
        ("visits", c_void_p),
    ]
