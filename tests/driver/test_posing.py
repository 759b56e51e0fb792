"""The emulated device offers the whole GPU, and what every Vulkan device must have."""

import json

import pytest
from bare_device import GENERAL, IMAGE, INLINE, Bare

from shadergen import ShadergenError
from shadergen.driver import DeviceProperties
from shadergen.driver._calls import COMMANDS, command_type, ffi
from shadergen.driver._registry import NAMES, REGISTRY
from shadergen.targets._profile import builtin_names

OUT = "layout(binding = 0) buffer Y { uint y[]; };\n"


def test_the_tables_agree_with_the_c_declarations_and_fit_the_stub():
    known = set(ffi.list_types()[0])
    sizes = {name: layout.size for name, layout in REGISTRY.structs.items() if name in known}
    assert len(sizes) > 600
    assert {name for name, size in sizes.items() if ffi.sizeof(name) != size} == set()
    assert len(NAMES) <= 1024 and max(len(command_type(name).args) for name in COMMANDS) <= 11


@pytest.mark.parametrize("profile", builtin_names())
def test_no_limit_is_zero_by_omission(profile):
    h = Bare(profile)
    h.GetPhysicalDeviceProperties(h.physical, core := h.new("PhysicalDeviceProperties"))
    newer = [h.properties(f"Vulkan1{minor}Properties", sType=48 + 2 * minor) for minor in (1, 2, 3)]
    values = {name: getattr(struct, name) for struct in (core.limits, *newer) for name in dir(struct)}
    sizes = [name for name in values if name.startswith(("max", "min")) or name.endswith(("Bits", "Counts", "Bytes"))]
    assert [name for name in sizes if not values[name]] == []
    assert [
        name
        for name in sizes
        if "UpdateAfterBind" in name and values[name] < values.get(name.replace("UpdateAfterBind", ""), 0)
    ] == []


def test_a_built_in_gpu_has_a_graphics_queue_and_what_its_version_requires():
    required = dict.fromkeys(
        ("privateData", "inlineUniformBlock", "dynamicRendering", "shaderTerminateInvocation"), True
    )
    h = Bare(
        "intel",
        features={"textureCompressionBC": True},
        extensions=["VK_KHR_swapchain"],
        chain=[("PhysicalDeviceVulkan13Features", {"sType": 53, **required})],
    )
    families = h.vk.enumerate("QueueFamilyProperties", h.GetPhysicalDeviceQueueFamilyProperties, h.physical)
    assert [family.queueFlags for family in families] == [0b111, 0b110, 0b100]
    assert h.properties("ShaderIntegerDotProductProperties").integerDotProduct4x8BitPackedSignedAccelerated
    slot, found = h.make("PrivateDataSlot"), h.array("uint64_t", 1)
    h.SetPrivateData(h.device, 9, 123, slot, 456)
    h.GetPrivateData(h.device, 9, 123, slot, found)
    assert found[0] == 456


@pytest.fixture
def report(tmp_path):
    features = {
        "F": dict.fromkeys(("geometryShader", "sparseBinding", "meshShader", "rayQuery", "shaderSubgroupClock"), True)
    }
    extensions = (
        "KHR_swapchain",
        "EXT_mesh_shader",
        "KHR_acceleration_structure",
        "KHR_ray_query",
        "KHR_shader_clock",
        "EXT_descriptor_buffer",
    )
    families = [
        (["VK_QUEUE_GRAPHICS_BIT", "VK_QUEUE_COMPUTE_BIT"], 16),
        (["VK_QUEUE_TRANSFER_BIT", "VK_QUEUE_VIDEO_DECODE_BIT_KHR"], 1),
        (["VK_QUEUE_COMPUTE_BIT"], 8),
    ]
    block = {
        "features": features,
        "extensions": {f"VK_{name}": 1 for name in extensions},
        "properties": {
            "P": {
                "deviceName": "G",
                "vendorID": 0x10DE,
                "subgroupSize": 32,
                "maxFragmentSize": {"width": 4, "height": 2},
            }
        },
        "queueFamiliesProperties": [{"Q": {"queueFlags": flags, "queueCount": count}} for flags, count in families],
    }
    (path := tmp_path / "gpu.json").write_text(
        json.dumps({"capabilities": {"c": block}, "profiles": {"p": {"api-version": "1.3", "capabilities": ["c"]}}})
    )
    return str(path)


def test_a_report_keeps_its_graphics_and_loses_only_what_compute_would_be_steered_into(report):
    device = DeviceProperties(report)
    assert {"VK_KHR_swapchain", "VK_EXT_mesh_shader"} <= set(device.extensions) and {
        "geometryShader",
        "meshShader",
    } <= device.target.features
    assert device.hidden == [
        "VK_EXT_descriptor_buffer",
        "VK_KHR_acceleration_structure",
        "VK_KHR_ray_query",
        "VK_KHR_shader_clock",
        "rayQuery",
        "shaderSubgroupClock",
        "sparseBinding",
    ]
    assert device.queue_families == [(0b111, 16), (0b110, 8)]
    size = Bare(report).properties("FragmentShadingRatePropertiesKHR").maxFragmentSize
    assert (size.width, size.height) == (4, 2)


def test_what_we_hide_is_never_said_to_be_lacking(report, complaints):
    with pytest.raises(
        ShadergenError, match="the GPU has sparseBinding, but the emulator does not; the device lacks shaderFloat64"
    ):
        Bare(report, features={"sparseBinding": True, "shaderFloat64": True})
    h = Bare(report)
    assert (
        complaints(
            lambda: h.bind(
                "#extension GL_ARB_shader_clock : require\n" + OUT + "void main() { y[0] = clock2x32ARB().x; }",
                h.buffer()[0],
            )
        )
        == []
    )


def test_an_inline_uniform_block(h):
    out, y = h.buffer()
    h.bind(
        OUT + "layout(binding = 1) uniform U { uint a, b; };\nvoid main() { y[0] = a * b; }",
        out,
        (INLINE, bytes([6, 0, 0, 0, 7, 0, 0, 0])),
    )
    h.dispatch()
    h.finish()
    assert y[0] == 42


def test_mip_levels_and_compressed_images_can_be_copied(h):
    (source, x), (out, y), (back, z) = h.buffer(), h.buffer(), h.buffer()
    x[:], mipmapped, compressed = range(16), h.image(98, (8, 4), levels=3), h.image(131, (8, 8))
    h.CmdCopyBufferToImage(
        h.c,
        source,
        mipmapped,
        GENERAL,
        1,
        h.new("BufferImageCopy", imageSubresource=(1, 1, 0, 1), imageExtent=(4, 2, 1)),
    )
    h.CmdCopyBufferToImage(
        h.c,
        source,
        compressed,
        GENERAL,
        1,
        h.new("BufferImageCopy", imageSubresource=(1, 0, 0, 1), imageExtent=(8, 8, 1)),
    )
    h.barrier()
    h.CmdCopyImageToBuffer(
        h.c,
        compressed,
        GENERAL,
        back,
        1,
        h.new("BufferImageCopy", imageSubresource=(1, 0, 0, 1), imageOffset=(4, 0, 0), imageExtent=(4, 8, 1)),
    )
    h.bind(
        OUT
        + "layout(binding = 1, r32ui) uniform uimage2D i;\nvoid main() { y[0] = imageLoad(i, imageSize(i) - 1).x; }",
        out,
        (IMAGE, h.view(mipmapped, 98, level=1)),
    )
    h.dispatch()
    h.finish()
    assert (y[0], z[:5].tolist()) == (7, [2, 3, 6, 7, 0])


def test_a_pass_that_only_clears_works_and_drawing_fails_by_name(h):
    (out, y), image = h.buffer(), h.image(98, (2, 2))
    color = h.new(
        "RenderingAttachmentInfo", imageView=h.view(image, 98), loadOp=1, clearValue={"color": {"uint32": [9] * 4}}
    )
    h.CmdBeginRendering(
        h.c,
        h.new(
            "RenderingInfo", renderArea=((0, 0), (2, 2)), layerCount=1, colorAttachmentCount=1, pColorAttachments=color
        ),
    )
    h.CmdSetLineWidth(h.c, 1.0)
    with pytest.raises(ShadergenError, match="vkCmdDraw: it neither draws nor presents"):
        h.CmdDraw(h.c, 3, 1, 0, 0)
    h.CmdEndRendering(h.c)
    h.CmdCopyImageToBuffer(
        h.c, image, GENERAL, out, 1, h.new("BufferImageCopy", imageSubresource=(1, 0, 0, 1), imageExtent=(2, 2, 1))
    )
    h.finish()
    assert y[:5].tolist() == [9, 9, 9, 9, 0]
