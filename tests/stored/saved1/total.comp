// templates/total.comp
#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 128) in;
layout(binding = 0) buffer Data { float data[]; };
shared float parts[4];
void main() {
    float sum = subgroupAdd(data[gl_LocalInvocationIndex]);
    if (subgroupElect()) parts[gl_SubgroupID] = sum;
    barrier();
    if (gl_LocalInvocationIndex == 0) data[0] = parts[0] + parts[1] + parts[2] + parts[3];
}
