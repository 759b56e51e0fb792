# cmake -B build -DShadergen_DIR="$(shadergen --cmake-dir)" && cmake --build build && build/normalize
cmake_minimum_required(VERSION 3.18)
project(normalize C)

find_package(Vulkan REQUIRED)
find_package(Shadergen REQUIRED)

shadergen_add_library(normalize_shaders SOURCE kernels PREFIX shadergen FILES 2)

add_executable(normalize main.c)
target_link_libraries(normalize PRIVATE normalize_shaders Vulkan::Vulkan)
