layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint STEP = 1;
struct Mark { TYPE value; uint count; };
layout(binding = 0) buffer Marks { Mark marks[]; };
layout(binding = 1, r32f) readonly uniform image2D picture;
void main() { marks[gl_GlobalInvocationID.x * STEP] = Mark(TYPE(imageLoad(picture, ivec2(0)).x), STEP); }
