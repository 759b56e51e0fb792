# shadergen_add_library(<target> [SOURCE <dir>] [FILES <count>] [PREFIX <name>] [TUNING <file>]
#                       [ARGS <flags of `shadergen build`>...])
#
# Makes a static library of a project's variants. Its symbols start with the prefix, which is the target's name
# unless given, and its headers are <prefix>.h and <prefix>_vulkan.h. shaders.h and shaders_vulkan.h declare the same,
# and let shadergen_find stand for <prefix>_find. Selection follows the results in the tuning file.
# shadergen runs on every build, since it knows best what changed; it rewrites only what differs.

# It runs on the build machine, so a cross build's root and prefixes must not be searched. The command that was
# installed with this file comes first.
function(_shadergen_find_executable)
  set(beside "")
  if(CMAKE_CURRENT_LIST_DIR MATCHES "^(.*)/[Ll]ib(64)?/(python[^/]*/)?(site|dist)-packages/shadergen/cmake$")
    set(beside "${CMAKE_MATCH_1}/bin" "${CMAKE_MATCH_1}/Scripts")
  endif()
  find_program(SHADERGEN_EXECUTABLE shadergen HINTS ${beside} ENV PATH NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(NOT CMAKE_CROSSCOMPILING)
    find_program(SHADERGEN_EXECUTABLE shadergen)
  endif()
  if(NOT SHADERGEN_EXECUTABLE)
    message(FATAL_ERROR "The shadergen command is not on the PATH. Add it, or set SHADERGEN_EXECUTABLE.")
  endif()
endfunction()
_shadergen_find_executable()

function(shadergen_add_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;FILES;PREFIX;TUNING" "ARGS")
  if(NOT arg_FILES)
    set(arg_FILES 8)
  endif()
  if(NOT arg_PREFIX)
    string(MAKE_C_IDENTIFIER "${target}" arg_PREFIX)
  endif()
  if(arg_SOURCE)
    list(APPEND arg_ARGS --source "${arg_SOURCE}")
  endif()
  set(out "${CMAKE_CURRENT_BINARY_DIR}/${target}.shadergen")
  set(copy_tuning "")
  if(arg_TUNING)
    file(MAKE_DIRECTORY "${out}")
    set(copy_tuning COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${arg_TUNING}" "${out}/tuning.json")
  endif()
  set(sources "${out}/shaders.c" "${out}/shaders_vulkan.c")
  math(EXPR last "${arg_FILES} - 1")
  foreach(number RANGE ${last})
    list(APPEND sources "${out}/shaders_${number}.c")
  endforeach()
  # Ninja recompiles what includes a header in the same run only if it knows that this step writes it.
  set(headers "${out}/shaders.h" "${out}/shaders_vulkan.h" "${out}/${arg_PREFIX}.h" "${out}/${arg_PREFIX}_vulkan.h")
  list(REMOVE_DUPLICATES headers)
  add_custom_target(${target}_generate
    ${copy_tuning}
    COMMAND "${SHADERGEN_EXECUTABLE}" build --out "${out}" --emit c --c-files ${arg_FILES} --prefix ${arg_PREFIX} ${arg_ARGS}
    BYPRODUCTS ${sources} ${headers}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT "C" IN_LIST languages)
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  endif()
  add_library(${target} STATIC ${sources})
  add_dependencies(${target} ${target}_generate)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PUBLIC "${out}")
  # Vulkan's headers, where the project has found or added them. No loader is linked.
  foreach(vulkan Vulkan::Headers Vulkan::Vulkan)
    target_include_directories(${target} SYSTEM PRIVATE
      "$<$<TARGET_EXISTS:${vulkan}>:$<TARGET_PROPERTY:${vulkan},INTERFACE_INCLUDE_DIRECTORIES>>")
  endforeach()
endfunction()
