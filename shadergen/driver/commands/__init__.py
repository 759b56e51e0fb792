"""Vulkan's commands, a group to a file. Importing this package registers them all."""

from shadergen.driver.commands import (  # noqa: F401
    _barriers,
    _binding,
    _debugging,
    _dispatch,
    _formats,
    _graphics,
    _heaps,
    _instances,
    _physical_device,
    _queries,
    _render_passes,
    _transfers,
)
