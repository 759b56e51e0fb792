"""Render passes that draw nothing. Frameworks such as wgpu clear a new image with one."""

from functools import partial
from typing import Any, NamedTuple

from shadergen.driver._calls import Driver, command, creates, extension, ignored, items, vk
from shadergen.driver._host_memory import Bytes
from shadergen.driver.commands._command_buffers import CommandBuffer
from shadergen.driver.commands._images import ImageView
from shadergen.driver.commands._queues import Queue
from shadergen.driver.commands._transfers import Box, clear_texel, in_image
from shadergen.driver.hazards import EVERYTHING, Dependency


class RenderPass(NamedTuple):
    cleared: list[int]  # the numbers of those attachments


def _render_pass(d: Driver, device: Any, info: Any) -> RenderPass:
    attachments = enumerate(items(info.pAttachments, info.attachmentCount))
    return RenderPass([n for n, attachment in attachments if attachment.loadOp == vk.ATTACHMENT_LOAD_OP_CLEAR])


creates("RenderPass")(_render_pass)
creates("RenderPass", "CreateRenderPass2")(_render_pass)
ignored("CmdNextSubpass", "CmdNextSubpass2", "CmdEndRenderPass", "CmdEndRenderPass2", "CmdEndRendering")


@creates("Framebuffer")
def _framebuffer(d: Driver, device: Any, info: Any) -> list[ImageView]:
    return [] if info.flags else list(map(d.get, items(info.pAttachments, info.attachmentCount)))


@command("GetRenderAreaGranularity", "GetRenderingAreaGranularity")
def _granularity(d: Driver, device: Any, render_pass: Any, out: Any) -> None:
    out[0] = 1, 1


def _clear(clears: list[tuple[Box, Bytes]], queue: Queue) -> None:
    """A pass has dependencies of its own, which we do not read. So it counts as a barrier for everything."""
    for box, texel in clears:
        box.write(texel)
    queue.hazards.synchronize([Dependency(queue, EVERYTHING, queue, EVERYTHING)])


def _record(commands: CommandBuffer, area: Any, attachments: list[tuple[ImageView, Any]]) -> None:
    """A shader can read neither depth nor several samples here, so those stay as they are."""
    corner, clears = (area.offset.x, area.offset.y), []
    for view, value in attachments:
        if view.image.samples == 1 and not view.image.format.is_depth:
            size = area.extent.width, area.extent.height, view.layers
            box = in_image(view.image, view.levels[0], (*corner, view.first_layer), size)
            clears.append((box, clear_texel(view.format, value.color)))
    commands.work.append(partial(_clear, clears))


@command("CmdBeginRenderPass", "CmdBeginRenderPass2")
def _begin(d: Driver, commands: CommandBuffer, info: Any, contents: Any) -> None:
    given = extension(info, "RenderPassAttachmentBeginInfo")
    views = d.get(info.framebuffer) or (given and list(map(d.get, items(given.pAttachments, given.attachmentCount))))
    _record(commands, info.renderArea, [(views[n], info.pClearValues[n]) for n in d.get(info.renderPass).cleared])


@command("CmdBeginRendering")
def _begin_rendering(d: Driver, commands: CommandBuffer, info: Any) -> None:
    colors = items(info.pColorAttachments, info.colorAttachmentCount) * (not info.flags & vk.RENDERING_RESUMING_BIT)
    cleared = (a for a in colors if a.imageView and a.loadOp == vk.ATTACHMENT_LOAD_OP_CLEAR)
    _record(commands, info.renderArea, [(d.get(a.imageView), a.clearValue) for a in cleared])
