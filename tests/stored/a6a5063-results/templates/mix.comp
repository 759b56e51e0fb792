#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const float GAIN = 1.0;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(binding = 0) uniform sampler2D picture;
layout(binding = 1) writeonly buffer Destination { float dst[]; };
layout(push_constant) uniform Push { uint n; Floats src; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i <= n) dst[i] = GAIN * src.at[i % 4u] + texelFetch(picture, ivec2(i % 2u, 1), 0).g;
}
