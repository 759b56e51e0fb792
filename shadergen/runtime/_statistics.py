"""What a driver's compiler says about a pipeline, through VK_KHR_pipeline_executable_properties."""

from functools import cache
from typing import Any

from shadergen.manifest import Manifest, Variant
from shadergen.runtime._choice import DeviceChoice
from shadergen.runtime._context import Context
from shadergen.runtime._device import open_context
from shadergen.runtime._pipeline import Pipeline, create_pipeline
from shadergen.runtime._vulkan import check
from shadergen.targets import Target

_VALUE_FIELDS = ("b32", "i64", "u64", "f64")


@cache
def _context(choice: DeviceChoice) -> Context:
    """Not a Device, whose probe would execute something."""
    return open_context(choice.selector, choice.toolchain, robust=choice.robust)


def compiler_target(choice: DeviceChoice) -> Target:
    return _context(choice).target


def compile_only(
    choice: DeviceChoice, manifest: Manifest, variant: Variant, spirv: bytes, *, assembly: bool
) -> tuple[dict[str, float], dict[str, str]] | None:
    """Has the driver compile the variant. Returns its statistics and listings, or None if it offers none."""
    context = _context(choice)
    flags, has_statistics = 0, "pipelineExecutableInfo" in context.enabled
    if has_statistics:
        flags = context.vk.PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
        flags |= context.vk.PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR if assembly else 0
    pipeline = create_pipeline(context, manifest, variant, spirv, variant.constants, flags)
    return (_statistics(pipeline), _listings(pipeline) if assembly else {}) if has_statistics else None


def _query(pipeline: Pipeline, what: str) -> tuple[Any, Any, Any]:
    """A function about the pipeline's one executable, and its first two arguments."""
    context = pipeline.context
    function = context.vk.extension_function(context.adapter.instance.handle, f"vkGetPipelineExecutable{what}KHR")
    return function, context.handle, context.vk.new("PipelineExecutableInfoKHR", pipeline=pipeline.handle)


def _statistics(pipeline: Pipeline) -> dict[str, float]:
    vk = pipeline.context.vk
    found = vk.enumerate("PipelineExecutableStatisticKHR", *_query(pipeline, "Statistics"))
    return {vk.text(entry.name): getattr(entry.value, _VALUE_FIELDS[entry.format]) for entry in found}


def _listings(pipeline: Pipeline) -> dict[str, str]:
    """The driver's textual forms of the shader by name, such as its assembly."""
    vk, query = pipeline.context.vk, _query(pipeline, "InternalRepresentations")
    found = vk.enumerate("PipelineExecutableInternalRepresentationKHR", *query)
    texts = [vk.array("char", entry.dataSize + 1) for entry in found]
    for entry, text in zip(found, texts, strict=True):
        entry.pData = text
    check(query[0](*query[1:], vk.ffi.new("uint32_t *", len(found)), found), "reading the assembly")
    return {vk.text(entry.name): vk.text(text) for entry, text in zip(found, texts, strict=True) if entry.isText}
