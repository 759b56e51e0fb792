# cmake -B build -DShadergen_DIR="$(shadergen --cmake-dir)" && cmake --build build && build/saxpy
cmake_minimum_required(VERSION 3.18)
project(saxpy C)

find_package(Vulkan REQUIRED)
find_package(Shadergen REQUIRED)

shadergen_add_library(saxpy_shaders SOURCE "${CMAKE_CURRENT_SOURCE_DIR}/kernels" FILES 2)

add_executable(saxpy main.c)
target_link_libraries(saxpy PRIVATE saxpy_shaders Vulkan::Vulkan)
