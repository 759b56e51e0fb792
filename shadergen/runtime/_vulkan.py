"""Opens a Vulkan loader and an instance, with the few helpers that make its raw cffi layer pleasant.

The `vulkan` package's own wrappers cost tens of microseconds a call, so they are not used.
"""

import contextlib
import ctypes
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from shadergen.base.errors import DeviceError
from shadergen.manifest import Manifest, Variant
from shadergen.targets import NEWEST_VULKAN, declarations

EMULATED = "emulated:"  # a selector that starts so names a profile
_PORTABILITY = "VK_KHR_portability_enumeration"
_environment_lock = threading.Lock()
_NO_MEMORY = "close the buffers that you no longer need, or work in smaller pieces"
_NO_DRIVER = "install your GPU's Vulkan driver, or use the CPU driver with --device cpu"
_FAILURES = {
    -1: ("out of host memory", _NO_MEMORY),
    -2: ("out of device memory", _NO_MEMORY),
    -3: ("the driver failed to initialise", _NO_DRIVER),
    -4: (
        "the device was lost",
        "a shader may have hung or strayed out of bounds: `shadergen verify` finds both\n"
        "to go on, close this device and open a new one",
    ),
    -9: ("no Vulkan driver was found", _NO_DRIVER),
    -10: ("too many objects", _NO_MEMORY),
}


def check(result: int, doing: str) -> None:
    if result < 0:
        problem, hint = _FAILURES.get(result, (f"Vulkan error {result}", None))
        raise DeviceError(f"{problem} while {doing}", hint=hint)


def _open_by_name() -> tuple[Any, Any]:
    import vulkan

    return vulkan.ffi, vulkan.lib


def _open_by_path(loader: Path, apart_with: Path | None) -> tuple[Any, Any]:
    ffi = declarations()
    return ffi, ffi.dlopen(ffi.cast("void *", _load_apart(loader, apart_with)) if apart_with else str(loader))


def _load_apart(loader: Path, driver: Path) -> int:
    """Loads it into a new namespace of glibc's, where the driver gets its own libstdc++ and not the process's."""
    libc = ctypes.CDLL(None)
    libc.dlmopen.restype, libc.dlmopen.argtypes = ctypes.c_void_p, (ctypes.c_long, ctypes.c_char_p, ctypes.c_int)
    if not (handle := libc.dlmopen(-1, os.fsencode(loader), os.RTLD_NOW)):
        raise OSError(f"cannot load {loader} into a namespace of its own")
    # The namespace has its own C library. Adding a variable gives that its own copy of the environment too.
    own = ctypes.CDLL(str(loader), handle=handle)
    for name in (b"SHADERGEN_DRIVER_APART", b"VK_DRIVER_FILES"):
        own.setenv(name, os.fsencode(driver), 1)
    return int(handle)


class Vulkan:
    """One loader. Constants are attributes without their prefix: `vk.SHADER_STAGE_COMPUTE_BIT`."""

    def __init__(self, loader: Path | None, apart_with: Path | None = None) -> None:
        try:
            self.ffi, self.lib = _open_by_path(loader, apart_with) if loader else _open_by_name()
        except OSError as error:
            raise DeviceError(
                "no Vulkan loader was found" + (f": {error}" if loader else ""),
                hint="install your system's (libvulkan1, vulkan-loader), or run: shadergen toolchain install",
            ) from None
        self.NULL: Any = self.ffi.NULL

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.lib, f"VK_{name}")
        setattr(self, name, value)
        return value

    def new(self, struct: str, **fields: Any) -> Any:
        """A pointer to `Vk<struct>` with its sType set. The caller keeps alive what the fields point to."""
        pointer = self.ffi.new(f"Vk{struct} *", fields)
        if hasattr(pointer, "sType") and "sType" not in fields:
            pointer.sType = getattr(self, _structure_type(struct))
        return pointer

    def array(self, type: str, items: Any) -> Any:
        return self.ffi.new(f"{type}[]", items)

    def create(self, type: str, function: Any, *arguments: Any) -> Any:
        """The handle from a `vkCreate...` or `vkAllocate...` that takes an allocator."""
        handle = self.ffi.new(f"Vk{type} *")
        check(function(*arguments, self.NULL, handle), f"creating a Vk{type}")
        return handle[0]

    def enumerate(self, type: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """The array from a function that is called once for the count and once for the items."""
        count = self.ffi.new("uint32_t *")
        check(function(*arguments, count, self.NULL) or 0, f"listing each Vk{type}")
        items = self.array(f"Vk{type}", count[0])
        for item in items:
            if hasattr(item, "sType"):
                item.sType = getattr(self, _structure_type(type))
        check(function(*arguments, count, items) or 0, f"listing each Vk{type}")
        return items

    def extension_function(self, instance: Any, name: str) -> Any:
        return self.ffi.cast(f"PFN_{name}", self.lib.vkGetInstanceProcAddr(instance, name.encode()))

    def describe(self, manifest: Manifest, variant: Variant) -> None:
        """Announces the variant whose pipeline is made next. Only an emulated device has a use for that."""

    def text(self, characters: Any) -> str:
        return str(self.ffi.string(characters).decode(errors="replace"))


class EmulatedVulkan(Vulkan):
    """Calls the emulated device's driver directly, with no loader."""

    def __init__(self, profile: str) -> None:
        from shadergen.driver import InProcess

        self.ffi, self.lib = declarations(), InProcess(profile)
        self.NULL = self.ffi.NULL

    def describe(self, manifest: Manifest, variant: Variant) -> None:
        self.lib.describe(manifest, variant)

    def extension_function(self, instance: Any, name: str) -> Any:
        return getattr(self.lib, name)


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """The loader takes its list of drivers only from the environment, when an instance is made."""
    with _environment_lock:
        before = {name: os.environ[name] for name in variables if name in os.environ}
        os.environ.update(variables)
        try:
            yield
        finally:
            for name in variables:
                del os.environ[name]
            os.environ.update(before)


class Instance:
    def __init__(self, vk: Vulkan, variables: Mapping[str, str]) -> None:
        self.vk, lib = vk, vk.lib
        application = vk.new("ApplicationInfo", apiVersion=1 << 22 | NEWEST_VULKAN[1] << 12)
        info = vk.new("InstanceCreateInfo", pApplicationInfo=application)
        name = vk.array("char", _PORTABILITY.encode())
        names = vk.array("char *", [name])
        with _environment(variables):
            offered = vk.enumerate("ExtensionProperties", lib.vkEnumerateInstanceExtensionProperties, vk.NULL)
            if any(vk.text(extension.extensionName) == _PORTABILITY for extension in offered):
                info.flags = vk.INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR  # MoltenVK hides otherwise
                info.enabledExtensionCount, info.ppEnabledExtensionNames = 1, names
            self.handle = vk.create("Instance", lib.vkCreateInstance, info)

    def close(self) -> None:
        self.vk.lib.vkDestroyInstance(self.handle, self.vk.NULL)


@cache
def open_loader(loader: Path | None, apart_with: Path | None = None) -> Vulkan:
    """None stands for the system's loader. `apart_with` names a driver that needs a namespace of its own."""
    return Vulkan(loader, apart_with)


@cache
def _structure_type(struct: str) -> str:
    between_words = r"(?<=[a-z])(?=[A-Z0-9])|(?<=[0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
    return "STRUCTURE_TYPE_" + re.sub(between_words, "_", struct).upper()
