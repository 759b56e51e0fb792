#version 450

// y = FACTOR * x + y. A plain shader gets its axes as macros.
layout(local_size_x = block) in;
layout(constant_id = 0) const int FACTOR = 1;
layout(binding = 0) buffer Pairs { vec2 xy[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < xy.length()) xy[i].y += float(FACTOR) * xy[i].x;
}
