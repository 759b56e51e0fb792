"""A host that disagrees with its shader, and the same host mended."""

import pytest
from bare_device import (
    COMPUTE_POINT,
    COMPUTE_STAGE,
    IMAGE,
    MAPPED_MEMORY,
    OWN_MEMORY,
    SAMPLED,
    STORAGE,
    UNIFORM,
    WINDOW_MEMORY,
    Bare,
)

OUT = "layout(binding = 0) buffer Y { uint y[]; };\n"
PUSHING = OUT + "layout(push_constant) uniform P { uint value, at, unused; };\nvoid main() { y[at] = value; }"
R32F, R32UI, RGBA16F, RGBA32F = 100, 98, 97, 109
TEXELS = 5  # the type of descriptor for a storage texel buffer


def assert_told(found, words, kind="interface"):
    """A dispatch that could not run says so too."""
    found = [line for line in found if "was not run" not in line]
    assert [words in line and line.endswith(f"[{kind}]") for line in found] == [True] * bool(words), found


@pytest.mark.parametrize(
    ("range", "words"),
    [
        ((0, 12), ""),
        ((0, 8), ""),
        ((0, 4), "push constant at, from a block of 12 bytes"),
        ((4, 8), "only bytes 4 to 11"),
    ],
)
def test_the_push_range_must_hold_what_the_shader_reads(h, complaints, range, words):
    assert_told(complaints(lambda: h.bind(PUSHING, h.buffer()[0], push=range)), words)


def test_a_push_constant_of_eight_bits_needs_only_its_own_byte(h, complaints):
    glsl = "#extension GL_EXT_float_e4m3 : require\n" + OUT
    glsl += "layout(push_constant) uniform P { floate4m3_t small; };\nvoid main() { y[0] = uint(float(small)); }"
    assert not [line for line in complaints(lambda: h.bind(glsl, h.buffer()[0], push=(0, 4))) if "[interface]" in line]


@pytest.mark.parametrize(
    ("pushed", "words"), [([(0, 7), (4, 2)], ""), ([(0, 7)], "decides an address"), ([(4, 2), (8, 0)], "reaches y[2]")]
)
def test_push_constants_that_were_never_pushed(h, complaints, pushed, words):
    h.bind(PUSHING, h.buffer()[0])
    for offset, word in pushed:
        h.push(word, offset=offset)
    h.dispatch()
    assert_told(complaints(h.finish), words)


@pytest.mark.parametrize(
    ("binding", "words"),
    [
        ((0, STORAGE, 2, COMPUTE_STAGE), ""),
        ((1, STORAGE, 2, COMPUTE_STAGE), "layout has no such binding"),
        ((0, UNIFORM, 2, COMPUTE_STAGE), "its type in the layout is uniform buffer"),
        ((0, STORAGE, 2, 0x10), "does not give it to the compute stage"),
        ((0, STORAGE, 1, COMPUTE_STAGE), "1 of its 2 descriptors"),
    ],
)
def test_the_layout_must_have_each_binding_that_is_used(h, complaints, binding, words):
    glsl = "layout(binding = 0) buffer Y { uint y; } ys[2];\nlayout(binding = 5) buffer U { uint unused; };\nvoid main() { ys[1].y = 1u; }"
    assert_told(complaints(lambda: h.pipeline(glsl, h.set_layout([binding]))), words)


@pytest.mark.parametrize(
    ("fault", "words"),
    [("unwritten", "never wrote it"), ("destroyed", "destroyed or empty"), ("no set", "that set is not bound")],
)
def test_a_binding_with_nothing_behind_it(h, complaints, fault, words):
    glsl, (buffer, _) = OUT + "void main() { y[0] = 1u; }", h.buffer()
    if fault == "no set":
        h.pipeline(glsl, h.set_layout([(0, STORAGE, 1, COMPUTE_STAGE)]))
    else:
        h.bind(glsl, (STORAGE, buffer if fault == "destroyed" else None))
    h.DestroyBuffer(h.device, buffer, h.NULL)
    h.dispatch()
    assert_told(complaints(h.finish), words)


@pytest.mark.parametrize(
    ("type", "declared", "store", "reaches_it", "words"),
    [
        (STORAGE, OUT, "y[0] = 1u", 0, ""),
        (STORAGE, OUT, "y[0] = 1u", 1, "writes y[0], which has 0 elements"),
        (TEXELS, "layout(binding = 0, r32ui) uniform uimageBuffer y;\n", "imageStore(y, 0, uvec4(1))", 0, ""),
    ],
)
def test_a_partially_bound_binding_may_stay_empty_while_no_invocation_reaches_it(
    h, complaints, type, declared, store, reaches_it, words
):
    flags = h.new("DescriptorSetLayoutBindingFlagsCreateInfo", bindingCount=1, pBindingFlags=h.array("uint32_t", [4]))
    layouts = h.set_layout([(0, type, 1, COMPUTE_STAGE)], pNext=flags)
    h.pipeline(
        f"{declared}layout(push_constant) uniform P {{ uint on; }};\nvoid main() {{ if (on == 1u) {store}; }}", layouts
    )
    h.CmdBindDescriptorSets(h.c, COMPUTE_POINT, h.layout, 0, 1, h.allocate(h.pool([(type, 1)]), layouts), 0, h.NULL)
    h.push(reaches_it)
    h.dispatch()
    assert_told(complaints(h.finish), words, "out_of_bounds")


@pytest.mark.parametrize(
    ("declared", "type", "format", "view_type", "words"),
    [
        (", rgba32f) uniform image2D", IMAGE, RGBA32F, 1, ""),
        (
            ", rgba32f) uniform image2D",
            IMAGE,
            RGBA16F,
            1,
            "declares it rgba32f, and the view's format is R16G16B16A16_SFLOAT",
        ),
        (", rgba32f) uniform image2D", IMAGE, RGBA32F, 5, "declares it 2d, and the view is 2d_array"),
        (") uniform sampler2D", SAMPLED, RGBA16F, 1, ""),
        (") uniform sampler2D", SAMPLED, R32UI, 1, "takes its texels for floats, and the view's format is R32_UINT"),
    ],
)
def test_an_image_view_must_be_what_the_shader_declares(h, complaints, declared, type, format, view_type, words):
    h.clear(image := h.image(format))
    read = "imageLoad(i, ivec2(0))" if type == IMAGE else "texelFetch(i, ivec2(0), 0)"
    h.bind(
        f"{OUT}layout(binding = 1{declared} i;\nvoid main() {{ y[0] = floatBitsToUint({read}.x); }}",
        h.buffer()[0],
        (type, h.view(image, format, kind=view_type)),
    )
    h.dispatch()
    assert_told(complaints(h.finish), words)


@pytest.mark.parametrize("memory", [OWN_MEMORY, MAPPED_MEMORY])
@pytest.mark.parametrize(
    ("steps", "words"), [("discard clear", ""), ("clear discard", "VK_IMAGE_LAYOUT_UNDEFINED threw its texels away")]
)
def test_a_transition_from_the_undefined_layout_loses_the_texels(h, complaints, memory, steps, words):
    image = h.image(R32F, type=memory)
    for step in steps.split():
        getattr(h, step)(image)
    h.bind(
        OUT + "layout(binding = 1, r32f) uniform image2D i;\nvoid main() { y[0] = uint(imageLoad(i, ivec2(0)).x); }",
        h.buffer()[0],
        (IMAGE, h.view(image, R32F)),
    )
    h.dispatch()
    assert_told(complaints(h.finish), words)


@pytest.mark.parametrize(("host_writes", "words"), [(True, ""), (False, "decides an address")])
def test_the_host_may_write_over_unwritten_bytes_that_were_copied_into_the_window(h, complaints, host_writes, words):
    (unwritten, _), (target, mapped) = (
        h.buffer(type=OWN_MEMORY),
        h.buffer(type=WINDOW_MEMORY if host_writes else OWN_MEMORY),
    )
    h.CmdCopyBuffer(h.c, unwritten, target, 1, h.array("VkBufferCopy", [(0, 0, 64)]))
    h.finish()
    if host_writes:
        mapped[:] = 1
    h.bind(OUT + "void main() { y[y[1]] = 2u; }", target)
    h.dispatch()
    assert_told(complaints(h.finish), words, "undefined")


@pytest.mark.parametrize(("written", "words"), [(12, ""), (8, "were never written")])
def test_indirect_counts_must_all_be_written(h, complaints, written, words):
    counts, _ = h.buffer(type=OWN_MEMORY)
    h.CmdFillBuffer(h.c, counts, 0, written, 1)
    h.barrier()
    h.bind(OUT + "void main() { y[0] = 1u; }", h.buffer()[0])
    h.CmdDispatchIndirect(h.c, counts, 0)
    assert_told(complaints(h.finish), words)


@pytest.mark.parametrize(
    ("sets", "descriptors", "words"),
    [(2, 6, ""), (1, 6, "room for 1 sets, and is asked for 2"), (2, 5, "room for 5 storage buffer descriptors")],
)
def test_an_overdrawn_pool_is_a_warning_and_freeing_makes_room(h, complaints, sets, descriptors, words):
    layouts, pool = h.set_layout([(0, STORAGE, 3, COMPUTE_STAGE)]), h.pool([(STORAGE, descriptors)], sets)
    assert complaints(lambda: h.FreeDescriptorSets(h.device, pool, 1, h.allocate(pool, layouts))) == []
    assert complaints(lambda: (h.allocate(pool, layouts), h.ResetDescriptorPool(h.device, pool, 0))) == []
    assert_told(found := complaints(lambda: [h.allocate(pool, layouts) for _ in range(2)]), words)
    assert all(line.startswith("shadergen: warning") for line in found)


@pytest.mark.parametrize(("storage", "uniform", "words"), [(3, 1, "reads u[7]"), (1, 3, "")])
def test_uniform_buffers_have_a_robustness_of_their_own(complaints, storage, uniform, words):
    h = Bare("nvidia", extensions=["VK_EXT_pipeline_robustness"])
    own = h.new("PipelineRobustnessCreateInfoEXT", storageBuffers=storage, uniformBuffers=uniform)
    h.bind(
        OUT + "layout(binding = 1) uniform U { uvec4 u[8]; };\nvoid main() { y[0] = u[7].x; }",
        h.buffer()[0],
        (UNIFORM, h.buffer(4)[0]),
        chain=own,
    )
    h.dispatch()
    assert_told(complaints(h.finish), words, "out_of_bounds")


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("pow(zero, -1.0)", "gives NaN at zero"),
        ("atan(zero, zero)", "gives NaN at zero"),
        ("max(zero / zero, 1.0)", "passes a NaN on"),
        ("pow(zero, 2.0) + max(zero, 1.0)", ""),
        ("zero > 0.0 ? log(zero) : 1.0", ""),
    ],
)
def test_what_glsl_leaves_open_warns_if_it_reaches_a_buffer(h, complaints, value, words):
    h.bind(f"{OUT}void main() {{ float zero = float(y[1]); y[0] = floatBitsToUint({value}); }}", h.buffer()[0])
    h.dispatch()
    assert_told(complaints(h.finish), words, "portability")
