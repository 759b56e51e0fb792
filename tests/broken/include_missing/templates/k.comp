#version 450
#include "gone.glsl"
layout(local_size_x = 1) in;
layout(binding = 0) buffer Out { uint dst[]; };
void main() { dst[0] = 1u; }
