"""Turns Python functions into Vulkan commands: handles, structs and failures."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple, TypeVar

from shadergen.base.errors import DeviceError
from shadergen.driver._host_memory import HostMemory
from shadergen.driver._journal import Observer
from shadergen.driver._registry import REGISTRY
from shadergen.driver._settings import Settings
from shadergen.targets import declarations

ffi = declarations()
Function = TypeVar("Function", bound=Callable[..., Any])
WHOLE_SIZE = 2**64 - 1
HANDLE = re.compile(r"struct Vk(\w+)_T \*")  # matches the name of a handle's type
_DISPATCHABLE = ("Instance", "PhysicalDevice", "Device", "Queue", "CommandBuffer")
_NUMBER, _LINK = ffi.typeof("uintptr_t"), ffi.typeof("VkBaseOutStructure *")
_STRUCT_NAMES = {layout.type: re.sub("^Vk|(KHR|EXT)$", "", name) for name, layout in REGISTRY.structs.items()}
COMMANDS: dict[str, Callable[..., Any]] = {}  # by their first names
CANNOT_FAIL: set[str] = set()  # those that return a code, for which a program still need not wait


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


class NotYet(NamedTuple):
    """The answer of a command that must wait. Its caller lets other threads in, and then asks again."""

    nanoseconds: int = 2**64 - 1  # after which it gives VK_TIMEOUT


def unsupported(what: str) -> DeviceError:
    return DeviceError(f"the emulated device does not implement {what}")


def command(*names: str, cannot_fail: bool = False) -> Callable[[Function], Function]:
    """Registers `function(driver, *arguments)`. Handles arrive as their objects, and returning None is success."""

    def register(function: Function) -> Function:
        first_names = [REGISTRY.commands[f"vk{name}"].first_name for name in names]
        COMMANDS.update(dict.fromkeys(first_names, function))
        CANNOT_FAIL.update(first_names if cannot_fail else ())
        return function

    return register


def nothing(*arguments: Any) -> None:
    pass


def ignored(*names: str) -> None:
    """For commands that change nothing on a device with coherent memory, which draws nothing."""
    command(*names, cannot_fail=True)(nothing)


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


def text(characters: Any) -> str:
    return str(ffi.string(characters).decode(errors="replace")) if characters else ""


def put_item(place: Any, value: Any) -> None:
    place[0] = value


def enumerate_into(count: Any, out: Any, values: list[Any], put: Callable[[Any, Any], object] = put_item) -> int:
    """For a command that is called once for the count, and once for the items."""
    count[0] = min(count[0], len(values)) if out else len(values)
    for n in range(count[0] if out else 0):
        put(out + n, values[n])
    return vk.INCOMPLETE if count[0] < len(values) else vk.SUCCESS


def chain(struct: Any) -> Iterator[Any]:
    """The structs that extend this one, each as its sType and pNext."""
    link = struct.pNext
    while link:
        yield (header := ffi.cast(_LINK, link))
        link = header.pNext


@cache
def _declared(name: str) -> Any:
    """Our declarations are older than the registry, and may have a name only with the suffix of its extension."""
    known = _typedefs()
    return next((ffi.typeof(name + suffix) for suffix in ("", "KHR", "EXT") if name + suffix in known), None)


@cache
def _typedefs() -> frozenset[str]:
    return frozenset(ffi.list_types()[0])


def extension(struct: Any, name: str) -> Any:
    """The struct of this name, which lacks Vk and any suffix, in the chain. None if there is none."""
    found = next((link for link in chain(struct) if _STRUCT_NAMES.get(link.sType) == name), None)
    return found and ffi.cast(ffi.getctype(_declared(f"Vk{name}"), "*"), found)


def command_type(name: str) -> Any:
    return _declared(f"PFN_{name}")


def implementation(name: str) -> Callable[..., Any]:
    """A command that we lack fails by name."""
    known = REGISTRY.commands[name]
    is_graphics = known.use == "graphics" or "Present" in name or "AcquireNextImage" in name

    def lacking(*arguments: Any) -> None:
        raise unsupported(name + ": it neither draws nor presents" * is_graphics)

    return COMMANDS.get(known.first_name) or (nothing if known.use == "graphics state" else lacking)


class Driver:
    """It runs one command at a time."""

    def __init__(self, settings: Settings, observer: Observer, memory: HostMemory) -> None:
        self.settings, self.properties, self.observer, self.memory = settings, settings.properties, observer, memory
        self.dispatches, self.heap_usage = 0, Counter[int]()
        self._objects: dict[int, Any] = {0: None}
        self._handles: dict[int, int] = {}  # by the object's id
        self._numbers = itertools.count(1, 2)  # odd, so that none is the address of a dispatchable object

    def handle(self, type: str, object: Any, high_half: int = 0) -> Any:
        if not (number := self._handles.get(id(object))):
            number = self.memory.new_handle() if type in _DISPATCHABLE else 0
            number = self._handles[id(object)] = number or high_half << 32 | next(self._numbers)
            self._objects[number] = object
        return ffi.cast(f"Vk{type}", number)

    def object(self, number: int, type: str = "handle") -> Any:
        """None for the null handle."""
        try:
            return self._objects[number]
        except KeyError:
            name = HANDLE.sub(r"Vk\1", type)
            raise DeviceError(f"the program used a {name} that does not exist") from None

    def get(self, handle: Any) -> Any:
        number = int(ffi.cast(_NUMBER, handle))
        return self._objects.get(number) or self.object(number, ffi.typeof(handle).cname)

    def find(self, number: int) -> Any:
        """None if it is not one of ours."""
        return self._objects.get(number)

    def forget(self, object: Any) -> None:
        if number := self._handles.pop(id(object), None):
            del self._objects[number]
            self.memory.free_handle(number)
            if hasattr(object, "destroy"):
                object.destroy()
