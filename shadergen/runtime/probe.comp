#version 450
#extension GL_KHR_shader_subgroup_basic : require

// Counts the subgroups that really run. tools/generate_tables.py compiles this into probe.spv.
layout(local_size_x_id = 0) in;
layout(binding = 0) buffer Counts { uint subgroups; uint highest_lane; };

void main() {
    if (subgroupElect()) atomicAdd(subgroups, 1u);
    atomicMax(highest_lane, gl_SubgroupInvocationID);
}
