"""Two passes on wgpu: the first paints a texture, and the second sums its rows. It knows nothing of shadergen."""

import numpy as np
import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

PAINT = """
@group(0) @binding(0) var picture: texture_storage_2d<r32uint, write>;
@compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) at: vec3u) {
    textureStore(picture, at.xy, vec4u(at.x * at.y));
}"""
SUM_ROWS = """
@group(0) @binding(0) var picture: texture_2d<u32>;
@group(0) @binding(1) var<storage, read_write> sums: array<u32>;
var<workgroup> row: array<u32, 32>;
@compute @workgroup_size(32) fn main(@builtin(local_invocation_index) x: u32, @builtin(workgroup_id) group: vec3u) {
    row[x] = textureLoad(picture, vec2u(x, group.x), 0).r;
    workgroupBarrier();
    if x == 0u { for (var n = 0u; n < 32u; n++) { sums[group.x] += row[n]; } }
}"""

set_instance_extras(backends=["Vulkan"])
device = wgpu.gpu.request_adapter_sync().request_device_sync()
uses = wgpu.TextureUsage.STORAGE_BINDING | wgpu.TextureUsage.TEXTURE_BINDING
picture = device.create_texture(size=(32, 16, 1), format="r32uint", usage=uses).create_view()
sums = device.create_buffer(size=4 * 16, usage=wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC)
encoder = device.create_command_encoder()
for code, resources, groups in ((PAINT, [picture], (4, 2)), (SUM_ROWS, [picture, sums], (16,))):
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": device.create_shader_module(code=code)})
    entries = [{"binding": n, "resource": resource} for n, resource in enumerate(resources)]
    own = encoder.begin_compute_pass()
    own.set_pipeline(pipeline)
    own.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
    own.dispatch_workgroups(*groups)
    own.end()
device.queue.submit([encoder.finish()])
assert np.frombuffer(device.queue.read_buffer(sums), np.uint32).tolist() == [496 * y for y in range(16)]
print("the results agree")
