#version 450
layout(local_size_x = 4) in;
layout(binding = 0) writeonly buffer Destination { float dst[]; };
void main() { dst[gl_GlobalInvocationID.x] = float(gl_GlobalInvocationID.x % 3u); }
