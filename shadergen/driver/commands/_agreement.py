"""Where a host disagrees with its shader: in the pipeline's layout, or in what it binds for a dispatch."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from shadergen.arguments import IMAGE_FORMATS, SCALARS, scalar_dtype
from shadergen.base.errors import listed
from shadergen.driver._calls import vk
from shadergen.driver._registry import REGISTRY
from shadergen.driver.commands._binding import PipelineLayout
from shadergen.driver.commands._descriptors import INLINE, Descriptor, Texture, type_in_words
from shadergen.driver.commands._images import EMULATED_FORMATS, ImageView, TexelBuffer
from shadergen.findings import NO_SITE, Finding
from shadergen.manifest import Binding, Interface, Member
from shadergen.spirv import Instruction, Module, slot_of

_ADDRESS_BYTES = 8
_ANY_TYPE = vk.DESCRIPTOR_TYPE_MUTABLE_EXT
_COMBINED = vk.DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER
_TYPES = {  # the types of descriptor that each kind of binding takes
    "storage_buffer": (vk.DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC),
    "uniform_buffer": (vk.DESCRIPTOR_TYPE_UNIFORM_BUFFER, vk.DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, INLINE),
    "storage_image": (vk.DESCRIPTOR_TYPE_STORAGE_IMAGE,),
    "sampled_image": (vk.DESCRIPTOR_TYPE_SAMPLED_IMAGE, _COMBINED),
    "sampler": (vk.DESCRIPTOR_TYPE_SAMPLER, _COMBINED),
    "combined_image_sampler": (_COMBINED,),
    "uniform_texel_buffer": (vk.DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,),
    "storage_texel_buffer": (vk.DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER,),
}
_NUMBERS = {"f": "floats", "i": "signed integers", "u": "unsigned integers"}


@lru_cache(maxsize=4)
def _module(spirv: bytes) -> Module:
    return Module(spirv)


def _first_use(spirv: bytes, is_meant: Callable[[Module, int, Instruction], bool]) -> int:
    module = _module(spirv)
    sites = (i.site for id, users in module.variable_users.items() for i in users if is_meant(module, id, i))
    return min(sites, default=NO_SITE)


def about_binding(spirv: bytes, binding: Binding, cause: str, problem: str) -> Finding:
    """It stands at the first use of the binding."""
    site = _first_use(spirv, lambda module, id, i: slot_of(module, id) == (binding.set, binding.binding))
    what = f"the {binding.kind.replace('_', ' ')} {binding.name} (set {binding.set}, binding {binding.binding})"
    return Finding("interface", f"the shader uses {what}, but {problem}", site, names=(binding.name,), cause=cause)


def of_layout(spirv: bytes, binding: Binding, layout: PipelineLayout) -> Finding | None:
    own = layout.sets[binding.set] if binding.set < len(layout.sets) else None
    if not own or not (declared := own.bindings.get(binding.binding)):
        return about_binding(spirv, binding, "not_in_layout", "the pipeline's layout has no such binding")
    if declared.type not in (*_TYPES.get(binding.kind, [declared.type]), _ANY_TYPE):
        return about_binding(spirv, binding, "type", f"its type in the layout is {type_in_words(declared.type)}")
    if not declared.stages & vk.SHADER_STAGE_COMPUTE_BIT:
        return about_binding(spirv, binding, "stage", "the layout does not give it to the compute stage")
    if declared.size < binding.count:
        return about_binding(
            spirv, binding, "count", f"the layout has {declared.size} of its {binding.count} descriptors"
        )
    return None


def of_push_range(spirv: bytes, interface: Interface, layout: PipelineLayout) -> Finding | None:
    """Members that the shader never reads may lie outside. A GPU does not mind, though the validation layer does."""
    members, own = sorted(interface.push_constants, key=lambda member: member.offset), layout.push_range
    outside = [m for m in members if m.used and (m.offset not in own or _end(m) > own.stop)]
    if not outside:
        return None
    index = interface.push_constants.index(outside[0])

    def reads_it(module: Module, id: int, i: Instruction) -> bool:
        is_block = any(variable.result == id for variable in module.variables("PushConstant"))
        return is_block and (not i.op.endswith("AccessChain") or module.definitions[i.args[1]].args[:1] == (index,))

    has = f"has only bytes {own.start} to {own.stop - 1}" if own else "has none for the compute stage"
    names = tuple(member.name for member in outside)
    message = (
        f"the shader reads the push constant{'s' * (len(names) > 1)} {listed(names, 4)}, from a block of "
        f"{interface.push_bytes} bytes, but the push constant range of the pipeline's layout {has}"
    )
    return Finding("interface", message, _first_use(spirv, reads_it), names=names, cause="push_range")


def _end(member: Member) -> int:
    last = sum((count - 1) * stride for count, stride in zip(member.shape, member.strides, strict=True))
    scalar_bytes = scalar_dtype(member.type).itemsize if member.type in SCALARS else _ADDRESS_BYTES
    return member.offset + last + max(map(_end, member.members), default=scalar_bytes)


def of_descriptors(spirv: bytes, binding: Binding, descriptors: Sequence[Descriptor | None]) -> Iterator[Finding]:
    """An array may hold anything where the shader does not look, so it counts only if all that it has are wrong."""
    problems = [_problem(binding, descriptor) for descriptor in descriptors if descriptor]
    if problems and all(problems) and (first := problems[0]):
        yield about_binding(spirv, binding, *first)


def _problem(binding: Binding, descriptor: Descriptor) -> tuple[str, str] | None:
    if descriptor.type not in _TYPES.get(binding.kind, [descriptor.type]):
        return "type", f"the host wrote a descriptor of the type {type_in_words(descriptor.type)} there"
    view = descriptor.held.view if isinstance(descriptor.held, Texture) else descriptor.held
    if not isinstance(view, ImageView | TexelBuffer) or not binding.dimension:
        return None
    name, declared = REGISTRY.formats[view.format].name, IMAGE_FORMATS.get(binding.format)
    if declared and declared.vulkan != view.format:
        return "format", f"declares it {binding.format}, and the view's format is {name}"
    if (own := EMULATED_FORMATS.get(view.format)) and own.sampled_type[0] != binding.sampled_type[0]:
        return "format", f"takes its texels for {_NUMBERS[binding.sampled_type[0]]}, and the view's format is {name}"
    if isinstance(view, ImageView) and view.dimension != binding.dimension.removesuffix("_ms"):
        return "dimension", f"declares it {binding.dimension}, and the view is {view.dimension}"
    return None
