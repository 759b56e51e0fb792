#version 450
layout(local_size_x_id = 0) in;
layout(binding = 0) readonly buffer Colours { vec4 colours[]; };
layout(binding = 1, rgba32f) writeonly uniform image2D picture;
void main() { imageStore(picture, ivec2(gl_GlobalInvocationID.xy), colours[gl_GlobalInvocationID.x]); }
