#version 450

// The yardstick for memory-bound kernels. vkCmdCopyBuffer will not do: on an H100 it moves less
// than a third as much. tools/generate_tables.py compiles this into copy.spv.
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer Source { vec4 src[]; };
layout(binding = 1) writeonly buffer Destination { vec4 dst[]; };

void main() {
    uint i = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * 256u + gl_LocalInvocationID.x;
    vec4 first = src[i], second = src[i + 128u];
    dst[i] = first;
    dst[i + 128u] = second;
}
