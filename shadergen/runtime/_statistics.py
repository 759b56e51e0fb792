"""What a driver's compiler says about a pipeline, through VK_KHR_pipeline_executable_properties."""

from typing import Any

from shadergen.runtime._pipeline import Pipeline
from shadergen.runtime._vulkan import check

_VALUE_FIELDS = ("b32", "i64", "u64", "f64")


def _query(pipeline: Pipeline, what: str) -> tuple[Any, Any, Any]:
    """A function about the pipeline's one executable, and its first two arguments."""
    context = pipeline.context
    function = context.vk.extension_function(context.adapter.instance.handle, f"vkGetPipelineExecutable{what}KHR")
    return function, context.handle, context.vk.new("PipelineExecutableInfoKHR", pipeline=pipeline.handle)


def statistics(pipeline: Pipeline) -> dict[str, float]:
    vk = pipeline.context.vk
    found = vk.enumerate("PipelineExecutableStatisticKHR", *_query(pipeline, "Statistics"))
    return {vk.text(entry.name): getattr(entry.value, _VALUE_FIELDS[entry.format]) for entry in found}


def listings(pipeline: Pipeline) -> dict[str, str]:
    """The driver's textual forms of the shader by name, such as its assembly."""
    vk, query = pipeline.context.vk, _query(pipeline, "InternalRepresentations")
    found = vk.enumerate("PipelineExecutableInternalRepresentationKHR", *query)
    texts = [vk.array("char", entry.dataSize + 1) for entry in found]
    for entry, text in zip(found, texts, strict=True):
        entry.pData = text
    check(query[0](*query[1:], vk.ffi.new("uint32_t *", len(found)), found), "reading the assembly")
    return {vk.text(entry.name): vk.text(text) for entry, text in zip(found, texts, strict=True) if entry.isText}
