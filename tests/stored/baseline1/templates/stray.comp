#version 450
layout(local_size_x = 4) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    data[gl_LocalInvocationIndex] = 1u;
}
