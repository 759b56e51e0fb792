"""Reflection, against spirv-cross and against what a driver's specialization gives."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from projects import glslc, shader
from single import Dispatch, compiled, emulated

from shadergen import SelectionError
from shadergen.runtime import load
from shadergen.spirv._reflect import reflect

ZOO = """#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_EXT_scalar_block_layout : require
layout(local_size_x = 8, local_size_y = 4) in;
layout(constant_id = 7) const int COUNT = -3;
layout(constant_id = 9) const float GAIN = 0.5;
layout(buffer_reference) buffer Node;
layout(buffer_reference) buffer Node { Node next; uint value; };
struct Inner { vec3 direction; float weights[2]; };
layout(set = 0, binding = 0) readonly buffer Halves { float16_t halves[]; };
layout(set = 0, binding = 0) readonly buffer Quads { vec4 quads[]; };
layout(set = 0, binding = 3, scalar) writeonly buffer Points { vec3 data[]; } points;
layout(set = 0, binding = 4) buffer Unused { uint data[]; } unused;
layout(set = 1, binding = 0) uniform Settings { mat3 turn; Inner inner; } settings;
layout(set = 1, binding = 1) buffer Many { uint words[]; } many[3];
layout(set = 2, binding = 0) uniform sampler2D textures[];
layout(set = 2, binding = 1, rgba8) uniform writeonly image2D picture;
layout(set = 2, binding = 2) uniform sampler plain;
layout(set = 2, binding = 3) uniform texture2D sampled;
layout(push_constant) uniform Push { uint8_t small; Node head; Inner parts[2]; layout(row_major) mat2x3 m; };
void main() {
    vec4 texel = textureLod(textures[head.next.value], vec2(GAIN), 0) + textureLod(sampler2D(sampled, plain), vec2(0), 0);
    points.data[COUNT + quads.length()] = settings.turn * parts[1].direction * float(halves[small]) * many[1].words[0];
    imageStore(picture, ivec2(0), texel + quads[0]);
}
"""
KINDS = {
    "ssbos": "storage_buffer", "ubos": "uniform_buffer", "textures": "combined_image_sampler",
    "images": "storage_image", "separate_samplers": "sampler", "separate_images": "sampled_image",
}  # fmt: skip


@pytest.mark.skipif(not shutil.which("spirv-cross"), reason="spirv-cross is not installed")
@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.3"])
def test_reflection_agrees_with_spirv_cross(tmp_path, target):
    (tmp_path / "zoo.spv").write_bytes(
        compiled(ZOO.replace("head.next.value", "small").replace("Node next; ", ""), False, target).spirv
    )
    theirs = json.loads(
        subprocess.run(["spirv-cross", tmp_path / "zoo.spv", "--reflect"], capture_output=True, check=True).stdout
    )
    ours = compiled(ZOO, True, target).reflection
    assert {(b.set, b.binding): (b.kind, b.count) for b in ours.interface.bindings} == {
        (r["set"], r["binding"]): (kind, r.get("array", [1])[0]) for key, kind in KINDS.items() for r in theirs[key]
    }
    access = {(b.set, b.binding): b.access for b in ours.interface.bindings}
    for buffer in theirs["ssbos"]:
        wanted = "read" if buffer.get("readonly") else "write" if buffer.get("writeonly") else "read_write"
        assert access[buffer["set"], buffer["binding"]] == wanted
    members = theirs["types"][theirs["push_constants"][0]["type"]]["members"]
    assert [(m.name, m.offset) for m in ours.interface.push_constants] == [(m["name"], m["offset"]) for m in members]
    assert ours.interface.push_constants[2].strides == (members[2]["array_stride"],)
    assert ours.interface.push_constants[3].strides == (4, members[3]["matrix_stride"])
    assert {(c.id, c.default) for c in ours.interface.constants} == {
        (c["id"], c["default_value"]) for c in theirs["specialization_constants"]
    }
    assert list(ours.specialize({}).local_size) == theirs["entryPoints"][0]["workgroup_size"]


def test_names_aliases_use_and_needs():
    reflection = compiled(ZOO).reflection
    halves, points, unused, settings = reflection.interface.bindings[:4]
    assert {"halves", "quads"} <= {halves.name, *halves.aliases}
    assert ({halves.element, *halves.alias_elements}, halves.reads_length) == ({"f16", "f32"}, True)
    assert (points.name, unused.name) == ("points", "unused")  # both call their member `data`
    assert (points.used, unused.used) == (True, False)
    assert (settings.name, settings.element, settings.min_bytes) == ("settings", "struct", 84)
    wanted = {"bufferDeviceAddress", "scalarBlockLayout", "storageBuffer16BitAccess"}
    assert wanted <= set(reflection.needs.features)


@pytest.mark.parametrize("target", ["vulkan1.1", "vulkan1.3"])
@pytest.mark.parametrize(("a", "b"), [(8, -3), (33, 5)])
def test_sizes_are_worked_out_after_specialization(target, a, b):
    text = """#version 450
    layout(local_size_x_id = 0, local_size_y = 2) in;
    layout(constant_id = 0) const uint A = 1u;
    layout(constant_id = 1) const int B = 1;
    const uvec2 PAIR = uvec2(A, 3u) * 2u;
    const uint SIZE = (B < 0 ? uint(-B) << 2 : A % 7u) + uint(B / 2 + 9) + PAIR.yx.y + (A >> 1 ^ 5u) + gl_WorkGroupSize.y;
    shared uint flag;
    shared vec3 tile[SIZE][2];
    shared float unused[999];
    layout(binding = 0) buffer Out { uint dst[]; };
    void main() { flag = 1u; tile[dst[1]][0] = vec3(1); barrier(); dst[0] = SIZE * flag * uint(tile[0][0].x); }"""
    built = compiled(text, True, target)
    size = (-b << 2 if b < 0 else a % 7) + int(b / 2) + 9 + 2 * a + (a >> 1 ^ 5) + 2
    specialized = built.reflection.specialize({0: a, 1: b})
    assert specialized.local_size == (a, 2, 1)
    assert ("maintenance4" in specialized.needs.features) == (target == "vulkan1.3")
    assert specialized.shared_bytes == 16 + size * 32
    assert emulated(Dispatch(built, [np.zeros(2, np.uint32)], constants={"A": a, "B": b}))[0][0] == size


def test_a_capability_newer_than_our_tables_is_an_unknown_need():
    spirv = compiled(shader()).spirv
    future = spirv[:20] + np.array([2 << 16 | 17, 60000], np.uint32).tobytes() + spirv[20:]
    assert reflect(future, future).needs.unknown == ("Capability60000",)


STAGES = {
    "vert": "layout(location = 0) in vec4 p; void main() { gl_Position = p; }",
    "frag": "layout(location = 0) out vec4 c; layout(input_attachment_index = 0, binding = 0) uniform subpassInput s;"
    "void main() { c = subpassLoad(s); }",
    "geom": "layout(points) in; layout(points, max_vertices = 1) out; void main() { EmitVertex(); }",
    "tesc": "layout(vertices = 3) out; void main() { gl_TessLevelInner[0] = 1.0; }",
    "tese": "layout(triangles) in; void main() { gl_Position = vec4(gl_TessCoord, 1); }",
    "task": "#extension GL_EXT_mesh_shader : require\nvoid main() { EmitMeshTasksEXT(1, 1, 1); }",
    "mesh": "#extension GL_EXT_mesh_shader : require\nlayout(points, max_vertices = 1, max_primitives = 1) out;"
    "void main() { SetMeshOutputsEXT(0, 0); }",
    "rgen": "#extension GL_EXT_ray_tracing : require\nlayout(binding = 0) uniform accelerationStructureEXT scene;"
    "layout(location = 0) rayPayloadEXT vec3 p; void main() { traceRayEXT(scene, 0, 255, 0, 0, 0, p, 0, p, 1, 0); }",
    **dict.fromkeys(
        ["rint", "rahit", "rchit", "rmiss", "rcall"], "#extension GL_EXT_ray_tracing : require\nvoid main() {}"
    ),
}


def test_every_stage_builds_and_the_runtime_refuses_by_name(project, device):
    for stage, text in STAGES.items():
        project.kernel(
            f'template = "{stage}.{stage}"\ntarget = "vulkan1.2"', f"#version 460\n{text}", name=stage, suffix=stage
        )
    project.kernel(glsl=ZOO, name="zoo", suffix="comp")
    project.run("build")
    built = project.manifest()
    assert {v.name: built.interfaces[v.interface].stage for v in built.variants} == {s: s for s in STAGES} | {
        "zoo": "comp"
    }
    for stage in ("frag", "mesh", "rgen"):
        assert project.modules()[stage] == glslc("-O", "--target-env=vulkan1.2", f"templates/{stage}.{stage}")
    with load("build", device) as lib, pytest.raises(SelectionError, match="rgen shader"):
        lib.kernel("rgen")
