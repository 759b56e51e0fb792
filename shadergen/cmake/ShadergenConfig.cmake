# shadergen_add_library(<target> [SOURCE <dir>] [FILES <count>] [PREFIX <name>] [ARGS <flags of `shadergen build`>...])
#
# Makes a static library of a project's variants. Its symbols start with the prefix, which is the target's name
# unless given, and its header is <prefix>.h. shaders.h declares the same, and lets shadergen_find stand for
# <prefix>_find. shadergen runs on every build, since it knows best what changed; it rewrites only what differs.

find_program(SHADERGEN_EXECUTABLE shadergen REQUIRED)

function(shadergen_add_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;FILES;PREFIX" "ARGS")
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
  set(sources "${out}/shaders.h" "${out}/shaders.c")
  math(EXPR last "${arg_FILES} - 1")
  foreach(number RANGE ${last})
    list(APPEND sources "${out}/shaders_${number}.c")
  endforeach()
  add_custom_target(${target}_generate
    COMMAND "${SHADERGEN_EXECUTABLE}" build --out "${out}" --emit c --c-files ${arg_FILES} --prefix ${arg_PREFIX} ${arg_ARGS}
    BYPRODUCTS ${sources}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT "C" IN_LIST languages)
    list(REMOVE_AT sources 0)
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  endif()
  add_library(${target} STATIC ${sources})
  add_dependencies(${target} ${target}_generate)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PUBLIC "${out}")
endfunction()
