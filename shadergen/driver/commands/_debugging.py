"""The names and labels that a program gives, which findings quote, and the messages of layers and the loader."""

import re
import sys
from typing import Any

from shadergen.driver._calls import Driver, command, ignored, text, vk
from shadergen.driver._journal import Declined, Problem
from shadergen.driver.commands._command_buffers import CommandBuffer
from shadergen.driver.commands._devices import Device, lacking_in_words
from shadergen.driver.commands._queues import Queue, Work

_LONGEST_NAME = 80
_NO_EXTENSION = re.compile(r"Device extension (\w+) not supported")  # the loader's words


def _plain(characters: Any) -> str:
    """On one line, with no characters that would steer a terminal."""
    return " ".join("".join(c if c.isprintable() else " " for c in text(characters)).split())[:_LONGEST_NAME]


def _name(d: Driver, handle: int, name: Any) -> None:
    if hasattr(object := d.find(handle), "debug_name"):
        object.debug_name = _plain(name)


@command("SetDebugUtilsObjectNameEXT", cannot_fail=True)
def _set_name(d: Driver, device: Device, info: Any) -> None:
    _name(d, info.objectHandle, info.pObjectName)


@command("DebugMarkerSetObjectNameEXT", cannot_fail=True)
def _set_marker_name(d: Driver, device: Device, info: Any) -> None:
    _name(d, info.object, info.pObjectName)


def _add(owner: CommandBuffer | Queue, work: Work) -> None:
    if isinstance(owner, Queue):
        owner.pending.append(work)
        owner.scheduler.advance()
    else:
        owner.work.append(work)


@command("CmdBeginDebugUtilsLabelEXT", "QueueBeginDebugUtilsLabelEXT", "CmdDebugMarkerBeginEXT")
def _begin(d: Driver, owner: CommandBuffer | Queue, info: Any) -> None:
    label = _plain(info.pLabelName if hasattr(info, "pLabelName") else info.pMarkerName)
    _add(owner, lambda queue: queue.labels.append(label))


@command("CmdEndDebugUtilsLabelEXT", "QueueEndDebugUtilsLabelEXT", "CmdDebugMarkerEndEXT")
def _end(d: Driver, owner: CommandBuffer | Queue) -> None:
    _add(owner, lambda queue: queue.labels and queue.labels.pop())


@command("SubmitDebugUtilsMessageEXT")
def _hear(d: Driver, instance: Any, severity: int, types: int, data: Any) -> None:
    """The stub's layer sends these. A validation layer that has a listener no longer prints by itself."""
    rule, message = text(data.pMessageIdName), text(data.pMessage)
    if lacking := _NO_EXTENSION.search(message):
        d.observer.note(Declined(f"vkCreateDevice: {lacking_in_words(d, {lacking[1]})}", is_refusal=True))
    elif rule != "Loader Message":
        is_error = severity & vk.DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT
        print(f"Validation {'Error' if is_error else 'Warning'}: [ {rule} ] {message}", file=sys.stderr, flush=True)
        if is_error and types & vk.DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT:
            words = " ".join(message.partition("The Vulkan spec states")[0].split())
            d.observer.note(Problem(f"the validation layer reported {rule}: {words}", key=rule))


ignored("SetDebugUtilsObjectTagEXT", "CmdInsertDebugUtilsLabelEXT", "QueueInsertDebugUtilsLabelEXT")
ignored("DebugMarkerSetObjectTagEXT", "CmdDebugMarkerInsertEXT", "CmdSetCheckpointNV")
