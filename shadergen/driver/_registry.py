"""The tables that tools/driver_tables.py takes from Vulkan's registry."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct


class Pointer(Struct, array_like=True):
    """A member of a struct, or an argument of a command, that the stub follows. Each argument takes 8 bytes."""

    offset: int
    element: str  # a struct's name; or "chain", "text", "name" for a pointer to a text, or "" for numbers and handles
    size: int
    is_output: bool
    length: tuple[int, ...] = ()  # the offset and size of the count; then, if it lies behind a pointer, where
    condition: tuple[int, tuple[int, ...]] | None = None  # a member's offset, and the values that make this one valid


class Command(Struct, array_like=True):
    first_name: str  # that of which the others are aliases
    providers: list[str]  # extensions and versions; none for Vulkan 1.0
    is_of_device: bool
    use: Literal["", "graphics", "graphics state"]
    pointers: list[Pointer]


class Layout(Struct, array_like=True):
    size: int
    type: int  # the sType, or -1
    pointers: list[Pointer]  # besides pNext


class Description(Struct, array_like=True):
    """A struct of features, or one of properties, whose members are then NAME:OFFSET:FORMAT."""

    providers: list[str]
    members: str


class Extension(Struct, array_like=True):
    version: int
    is_of_device: bool
    needs: list[list[str]]  # alternatives
    features: str  # that it requires


class Format(Struct, array_like=True):
    name: str
    block_bytes: int
    block_width: int
    block_height: int

    @property
    def is_depth(self) -> bool:
        """Or stencil."""
        return self.name.startswith(("D", "X8_D", "S8"))


class Registry(Struct):
    commands: dict[str, Command]
    structs: dict[str, Layout]
    features: dict[int, Description]  # by sType
    properties: dict[int, Description]
    extensions: dict[str, Extension]
    versions: dict[str, str]  # the features that each requires
    formats: dict[int, Format]  # those of Vulkan 1.0


REGISTRY = msgspec.json.decode(Path(__file__).with_name("registry.json").read_bytes(), type=Registry)
# The stub knows the first three commands by their numbers.
NAMES = list(
    dict.fromkeys(["vkGetInstanceProcAddr", "vkGetDeviceProcAddr", "vkSubmitDebugUtilsMessageEXT", *REGISTRY.commands])
)
NUMBERS = {name: number for number, name in enumerate(NAMES)}


def versions_up_to(vulkan: tuple[int, int]) -> list[str]:
    return [f"VK_VERSION_1_{minor}" for minor in range(vulkan[1] + 1)]
