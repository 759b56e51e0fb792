"""Says whether the emulator can run a module, before anything is run."""

import shadergen.emulator.instructions  # noqa: F401 (registers the lowering functions)
from shadergen.arguments import IMAGE_AXES, IMAGE_FORMATS, SCALARS
from shadergen.emulator._errors import unsupported
from shadergen.emulator._lanes import BUILTINS
from shadergen.emulator._lowering import LOWERERS
from shadergen.emulator._program import TERMINATORS, Program, decoded
from shadergen.spirv import enum_name, op_name

_STORAGE_CLASSES = {"Input", "Private", "Workgroup", "PushConstant", "StorageBuffer", "Uniform", "UniformConstant"}


def require_support(spirv: bytes) -> None:
    """Raises Unsupported, naming the first thing that the emulator lacks."""
    program = decoded(spirv)
    if lacking := _instructions(program) + _variables(program) + _types(program):
        raise unsupported(lacking[0])


def _instructions(program: Program) -> list[str]:
    module = program.module
    ops = [i.op for block in program.blocks.values() for i in block.body]
    ops += [op_name(i.args[0]) for i in module.by_op["OpSpecConstantOp"]]
    # Declarations come first: NVIDIA's tensor layouts are best known by their type.
    lacking = [op for op in module.by_op.ops() if op.startswith("OpType") and op.endswith(("NV", "ARM"))]
    lacking += [op for op in ops if op not in LOWERERS and op not in TERMINATORS]
    of_nvidia = (name for name in module.capabilities if name.startswith("CooperativeMatrix") and name.endswith("NV"))
    lacking += [name for name in of_nvidia if "PerElement" not in name]
    if "GroupNonUniformPartitionedEXT" in module.capabilities:
        lacking.append("partitioned subgroup operations")
    if ("RoundingModeRTZ", (64,)) in module.all_modes:
        lacking.append("rounding f64 toward zero")
    return lacking if module.model == "GLCompute" else [f"{module.model} shaders"]


def _variables(program: Program) -> list[str]:
    module, lacking = program.module, []
    for id in module.variable_users:
        pointer = module.type_of(id)
        type = module.types[pointer.pointee]
        image = type.element if type.kind == "sampled_image" else type
        if pointer.storage not in _STORAGE_CLASSES:
            lacking.append(f"the storage class {pointer.storage}")
        elif pointer.storage == "Input":
            name = enum_name("BuiltIn", module.decorations[id]["BuiltIn"][0])
            if name not in BUILTINS:
                lacking.append(f"the built-in {name}")
        elif "Binding" in module.decorations[id] and type.kind.endswith("array"):
            lacking.append("arrays of descriptors")
        elif pointer.storage == "UniformConstant" and image.dimension not in IMAGE_AXES:
            lacking.append(f"{image.dimension} images" if image.dimension else image.kind)
        elif image.format and image.format not in IMAGE_FORMATS:
            lacking.append(f"the image format {image.format}")
    return lacking


def _types(program: Program) -> list[str]:
    scalars = (type.scalar for type in program.module.types.values() if type.kind == "scalar")
    return [f"the type {scalar}" for scalar in scalars if scalar not in SCALARS]
