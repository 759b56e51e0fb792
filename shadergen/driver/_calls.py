"""Turns Python functions into Vulkan commands: handles, structs, the one lock, and failures."""

import itertools
import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

from shadergen.base.errors import DeviceError
from shadergen.driver._catalog import Catalog
from shadergen.driver._journal import Observer
from shadergen.driver._properties import DeviceProperties
from shadergen.targets import declarations

ffi = declarations()
Function = TypeVar("Function", bound=Callable[..., Any])
WHOLE_SIZE = 2**64 - 1
_LOADER_MAGIC = 0x01CDC0DE  # the loader expects it at the start of a dispatchable object, and overwrites it
_DISPATCHABLE = ("Instance", "PhysicalDevice", "Device", "Queue", "CommandBuffer")
_HANDLE = re.compile(r"struct Vk(\w+)_T \*")
_COMMANDS: dict[str, Callable[..., int | None]] = {}


class _Constants:
    """Vulkan's constants, without their prefix: `vk.SUCCESS`."""

    def __getattr__(self, name: str) -> int:
        setattr(self, name, value := int(ffi.integer_const(f"VK_{name}")))
        return value


vk = _Constants()


class Refusal(DeviceError):
    """A request that the driver turns down with an error code. The program may carry on."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def unsupported(what: str) -> DeviceError:
    return DeviceError(f"the emulated device does not implement {what}")


def command(*names: str) -> Callable[[Function], Function]:
    """Registers `function(driver, *arguments)`. Handles arrive as their objects, and returning None is success."""

    def register(function: Function) -> Function:
        _COMMANDS.update((f"vk{name}", function) for name in names)
        return function

    return register


def ignored(*names: str) -> None:
    """For commands that change nothing on a device with coherent memory, which runs one command at a time."""
    command(*names)(lambda *arguments: None)


def creates(type: str, create: str = "", destroy: str = "") -> Callable[[Function], Function]:
    """Registers `function(driver, device, info)`, which returns an object, to create and destroy a Vk<type>."""

    def register(function: Function) -> Function:
        @command(create or f"Create{type}")
        def _create(d: Driver, device: Any, info: Any, allocator: Any, out: Any) -> None:
            out[0] = d.handle(type, function(d, device, info))

        command(destroy or f"Destroy{type}")(lambda d, device, object, allocator: d.forget(object))
        return function

    return register


def items(pointer: Any, count: int) -> list[Any]:
    return [pointer[n] for n in range(count)]


def enumerate_into(count: Any, out: Any, values: list[Any], put: Callable[[Any, Any], object]) -> int:
    """For a command that is called once for the count, and once for the items."""
    count[0] = min(count[0], len(values)) if out else len(values)
    for n in range(count[0] if out else 0):
        put(out + n, values[n])
    return vk.INCOMPLETE if count[0] < len(values) else vk.SUCCESS


@cache
def _struct_names() -> dict[int, str]:
    """By sType."""
    structs = {name[2:].lower(): name[2:] for name in ffi.list_types()[1]}
    types = [name for name in dir(ffi.dlopen(None)) if name.startswith("VK_STRUCTURE_TYPE_")]
    keys = {name.removeprefix("VK_STRUCTURE_TYPE_").replace("_", "").lower(): name for name in types}
    return {ffi.integer_const(name): structs[key] for key, name in keys.items() if key in structs}


def chain(struct: Any) -> Iterator[tuple[str, Any]]:
    """The structs that extend this one, each with its name. One newer than our declarations has none."""
    link = struct.pNext
    while link:
        header = ffi.cast("VkBaseOutStructure *", link)
        name = _struct_names().get(header.sType, "")
        yield name, ffi.cast(f"Vk{name} *", link) if name else header
        link = header.pNext


def extension(struct: Any, name: str) -> Any:
    return next((found for kind, found in chain(struct) if kind == name), None)


class Driver:
    """Every command runs under `lock`. Waiting for a fence or a semaphore lets go of it."""

    def __init__(self, properties: DeviceProperties, observer: Observer, catalog: Catalog, steps: int) -> None:
        self.properties, self.observer, self.catalog, self.steps = properties, observer, catalog, steps
        self.lock = threading.Condition()
        self.dispatches, self._seconds, self._clock = 0, 0.0, threading.local()
        self._objects: dict[int, Any] = {}
        self._handles: dict[int, tuple[int, Any]] = {}  # by the object's id: its handle, and the memory behind that
        self._numbers = itertools.count(1)
        self._entries: dict[str, Any] = {}

    def handle(self, type: str, object: Any) -> Any:
        if id(object) not in self._handles:
            memory = ffi.new("uintptr_t[]", [_LOADER_MAGIC]) if type in _DISPATCHABLE else None
            # The other handles are odd, so that none is the address of a dispatchable object.
            number = int(ffi.cast("uintptr_t", memory)) if memory else 2 * next(self._numbers) + 1
            self._objects[number], self._handles[id(object)] = object, (number, memory)
        return ffi.cast(f"Vk{type}", self._handles[id(object)][0])

    def get(self, handle: Any) -> Any:
        """None for the null handle."""
        if (number := int(ffi.cast("uintptr_t", handle))) and number not in self._objects:
            type = _HANDLE.sub(r"Vk\1", ffi.typeof(handle).cname)
            raise DeviceError(f"the program used a {type} that does not exist")
        return self._objects.get(number)

    def forget(self, object: Any) -> None:
        if found := self._handles.pop(id(object), None):
            del self._objects[found[0]]
            if hasattr(object, "destroy"):
                object.destroy()

    def take_seconds(self) -> float:
        """The CPU time of all commands since the last call, with the current one so far."""
        now, started, earlier = time.thread_time(), self._clock.started, self._seconds
        self._clock.started, self._seconds = now, 0.0
        return earlier + now - float(started)

    def entry(self, name: str) -> Any:
        """The command as a C function, or NULL. A core command that we lack is there, and fails by name."""
        if name not in self._entries:
            function = _COMMANDS.get(name) or _COMMANDS.get(re.sub("(KHR|EXT)$", "", name))
            is_core = not name[-1:].isupper() and f"PFN_{name}" in _typedefs()  # it has no suffix such as KHR
            self._entries[name] = self._callback(name, function or _lacking(name)) if function or is_core else ffi.NULL
        return self._entries[name]

    def _callback(self, name: str, function: Callable[..., int | None]) -> Any:
        type = ffi.typeof(f"PFN_{name}" if f"PFN_{name}" in _typedefs() else f"PFN_{name[:-3]}")
        handles = [n for n, argument in enumerate(type.args) if _HANDLE.fullmatch(argument.cname)]
        is_void, has_code = type.result.kind == "void", type.result.kind == "enum"

        def call(*given: Any) -> int | None:
            arguments, result = list(given), None
            with self.lock:
                self._clock.started = time.thread_time()
                try:
                    for n in handles:
                        arguments[n] = self.get(arguments[n])
                    result = function(self, *arguments)
                except Refusal as refusal:
                    result = refusal.code
                    self.observer.refused(DeviceError(f"{name}: {refusal.message}"))
                except BaseException as error:  # nothing can pass through the caller's C frames
                    result = vk.ERROR_DEVICE_LOST if has_code else 0
                    self.observer.failed(error)
                self._seconds += time.thread_time() - self._clock.started
            return None if is_void else result or 0

        return ffi.callback(type, call)


@cache
def _typedefs() -> frozenset[str]:
    return frozenset(ffi.list_types()[0])


def _lacking(name: str) -> Callable[..., None]:
    def fail(*arguments: Any) -> None:
        raise unsupported(name)

    return fail
