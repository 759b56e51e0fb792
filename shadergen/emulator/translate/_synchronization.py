"""SPIR-V's scopes and memory semantics in the interpreter's terms, and which of them a program uses."""

from dataclasses import dataclass

from shadergen.emulator._interface import (
    ACQUIRE,
    BUFFERS,
    CROSSES_GROUPS,
    DEVICE,
    FINE_ORDERING,
    IMAGES,
    INVOCATION,
    MAKE_AVAILABLE,
    MAKE_VISIBLE,
    NEEDS_CHAINS,
    RELEASE,
    SHARED,
    SUBGROUP,
    WORKGROUP,
)

SCOPES = {0: DEVICE, 1: DEVICE, 2: WORKGROUP, 3: SUBGROUP, 4: INVOCATION, 5: DEVICE}  # 5 is the queue family
_SEMANTICS = {
    0x2: ACQUIRE, 0x4: RELEASE, 0x8: ACQUIRE | RELEASE, 0x10: ACQUIRE | RELEASE,
    0x40: 1 << BUFFERS, 0x100: 1 << SHARED, 0x800: 1 << IMAGES, 0x2000: MAKE_AVAILABLE, 0x4000: MAKE_VISIBLE,
}  # fmt: skip


def semantics_of(flags: int) -> int:
    semantics = 0
    for flag, ours in _SEMANTICS.items():
        semantics |= ours * bool(flags & flag)
    return semantics


@dataclass
class Synchronization:
    has_subgroup_barriers: bool = False
    has_atomics: bool = False
    has_device_atomics: bool = False  # on buffers or images
    has_fences: bool = False  # or atomics that acquire or release
    releases_to_device: bool = False
    has_chains: bool = False

    def note(self, scope: int, semantics: int, *, is_fence: bool = True) -> None:
        self.has_fences |= is_fence and bool(semantics & (ACQUIRE | RELEASE))
        self.releases_to_device |= scope == DEVICE and bool(semantics & RELEASE)
        self.has_chains |= bool(semantics & (MAKE_AVAILABLE | MAKE_VISIBLE))

    @property
    def uses(self) -> int:
        is_fine = self.has_subgroup_barriers or (self.has_atomics and self.has_fences)
        crosses = self.has_device_atomics and self.releases_to_device
        return FINE_ORDERING * is_fine | CROSSES_GROUPS * crosses | NEEDS_CHAINS * self.has_chains
