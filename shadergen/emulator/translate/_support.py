"""Says whether the emulator can run a module, whatever its constants, before anything is run."""

from functools import lru_cache

from shadergen.arguments import IMAGE_FORMATS, SCALARS
from shadergen.emulator._errors import unsupported
from shadergen.emulator.translate._source import TERMINATORS, Source
from shadergen.emulator.translate._translator import HANDLERS
from shadergen.emulator.translate.instructions._images import AXES
from shadergen.emulator.translate.instructions._variables import BUILTINS, builtin_of
from shadergen.spirv import enum_name, op_name

_STORAGE_CLASSES = {"Input", "Private", "Workgroup", "PushConstant", "StorageBuffer", "Uniform", "UniformConstant"}


@lru_cache(maxsize=16)
def check_support(source: Source) -> None:
    """Raises Unsupported, naming the first thing that the emulator lacks."""
    models = [enum_name("ExecutionModel", i.args[0]) for i in source.module.by_op["OpEntryPoint"]]
    if "GLCompute" not in models:
        raise unsupported(f"{models[0]} shaders")
    # With several entry points, only translation tells what the chosen one uses.
    if len(models) == 1 and (lacking := _instructions(source) + _variables(source) + _types(source)):
        raise unsupported(lacking[0])


def _instructions(source: Source) -> list[str]:
    module = source.module
    ops = [op for op, found in source.by_op.items() if found]
    ops += [op_name(i.args[0]) for i in module.by_op["OpSpecConstantOp"]]
    # Declarations come first: NVIDIA's tensor layouts are best known by their type.
    lacking = [op for op in module.by_op.ops() if op.startswith("OpType") and op.endswith(("NV", "ARM", "EXT"))]
    lacking += [op for op in ops if op not in HANDLERS and op not in TERMINATORS]
    of_nvidia = (name for name in module.capabilities if name.startswith("CooperativeMatrix") and name.endswith("NV"))
    lacking += [name for name in of_nvidia if "PerElement" not in name]
    if "GroupNonUniformPartitionedEXT" in module.capabilities:
        lacking.append("partitioned subgroup operations")
    if ("RoundingModeRTZ", (64,)) in module.all_modes:
        lacking.append("rounding f64 toward zero")
    return lacking


def _variables(source: Source) -> list[str]:
    module, lacking = source.module, {}
    for i in module.by_op["OpVariable"]:
        pointer = module.types[i.type]
        type = module.types[pointer.pointee]
        while type.kind in ("array", "runtime_array", "sampled_image"):
            type = type.element
        if pointer.storage not in _STORAGE_CLASSES:
            lacking[i.result] = f"the storage class {pointer.storage}"
        elif pointer.storage == "Input" and (name := builtin_of(module.decorations[i.result])) not in BUILTINS:
            lacking[i.result] = f"the built-in {name}"
        elif pointer.storage == "UniformConstant" and type.dimension not in AXES and type.kind != "OpTypeSampler":
            lacking[i.result] = f"{type.dimension} images" if type.dimension else type.kind
        elif type.format and type.format not in IMAGE_FORMATS:
            lacking[i.result] = f"the image format {type.format}"
    return [what for id, what in lacking.items() if module.is_used(id)]


def _types(source: Source) -> list[str]:
    scalars = (type.scalar for type in source.module.types_made_by("OpTypeInt", "OpTypeFloat"))
    return [f"the type {scalar}" for scalar in scalars if scalar not in SCALARS]
