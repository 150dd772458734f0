# find_package(TensorTuned) defines tuned_add_model, which compiles a model with apply-best as a step of the build:
#
#   tuned_add_model(<target> MODEL <file> [DATABASE <file>] [NAME <prefix>] [SHARED] [REQUIRE_TUNED]
#                   [TARGETS <target>...] [THREADS <n>] [SHAPES <name>=1x3x48x320...] [OPTIONS <argument>...])
#
# Link <target>, and include "<target>.h". docs/building.md has the details.

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "tuned_add_model needs CMake 3.20 or later")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

# The library's runtime is C, also in a project that is all C++.
enable_language(C)
find_package(Threads REQUIRED)
# It runs on the build machine, so a sysroot does not count.
find_program(TUNED_APPLY_BEST apply-best REQUIRED NO_CMAKE_FIND_ROOT_PATH
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../build")

# The project's C compiler, as one command in a shell's quotes.
function(_tuned_compiler result)
  separate_arguments(first UNIX_COMMAND "${CMAKE_C_COMPILER_ARG1}")
  set(words "${CMAKE_C_COMPILER}" ${first})
  if(CMAKE_C_COMPILER_TARGET AND CMAKE_C_COMPILE_OPTIONS_TARGET)
    list(APPEND words "${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET}")
  endif()
  if(CMAKE_SYSROOT)
    list(APPEND words "--sysroot=${CMAKE_SYSROOT}")
  endif()
  list(TRANSFORM words REPLACE "'" "'\"'\"'")
  list(JOIN words "' '" joined)
  set(${result} "'${joined}'" PARENT_SCOPE)
endfunction()

function(tuned_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED;REQUIRE_TUNED" "MODEL;DATABASE;NAME;THREADS" "TARGETS;SHAPES;OPTIONS")
  if(NOT arg_MODEL OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tuned_add_model(${target}) needs MODEL <file>, and does not know: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT arg_NAME)
    string(MAKE_C_IDENTIFIER "${target}" arg_NAME)
  endif()
  _tuned_compiler(compiler)
  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  set(inputs "${model}")
  set(options --name "${arg_NAME}" --cc "${compiler}")
  if(arg_DATABASE)
    get_filename_component(database "${arg_DATABASE}" ABSOLUTE)
    list(APPEND inputs "${database}")
    list(APPEND options --db "${database}")
  endif()
  # When cross-compiling, the build machine's own processor is no default.
  if(NOT arg_TARGETS AND NOT arg_DATABASE AND CMAKE_CROSSCOMPILING)
    set(arg_TARGETS llvm-avx2)
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
      set(arg_TARGETS llvm-neon)
    endif()
  endif()
  foreach(name IN LISTS arg_TARGETS)
    if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${name}")
      get_filename_component(name "${name}" ABSOLUTE)
    endif()
    list(APPEND options --target "${name}")
  endforeach()
  foreach(shape IN LISTS arg_SHAPES)
    list(APPEND options --shape "${shape}")
  endforeach()
  if(DEFINED arg_THREADS)
    list(APPEND options --threads "${arg_THREADS}")
  endif()
  if(arg_REQUIRE_TUNED)
    list(APPEND options --require-tuned)
  endif()

  # A folder of its own, where no tuned.db lies by chance.
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.tuned")
  file(MAKE_DIRECTORY "${folder}")
  set(kind STATIC)
  set(library "${folder}/${target}.a")
  if(arg_SHARED)
    set(kind SHARED)
    set(library "${folder}/${target}.so")
  endif()
  add_custom_command(
    OUTPUT "${library}" "${folder}/${target}.h"
    COMMAND "${TUNED_APPLY_BEST}" "${model}" -o "${library}" --depfile "${folder}/${target}.d" ${options} ${arg_OPTIONS}
    DEPENDS ${inputs} "${TUNED_APPLY_BEST}"
    DEPFILE "${folder}/${target}.d"
    WORKING_DIRECTORY "${folder}"
    COMMENT "Compiling ${arg_MODEL}"
    VERBATIM)
  add_custom_target(${target}_apply ALL DEPENDS "${library}")
  add_library(${target} ${kind} IMPORTED GLOBAL)
  add_dependencies(${target} ${target}_apply)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${library}"
    IMPORTED_SONAME "${target}.so"
    INTERFACE_INCLUDE_DIRECTORIES "${folder}"
    INTERFACE_LINK_LIBRARIES "m;${CMAKE_THREAD_LIBS_INIT}")
endfunction()

cmake_policy(POP)
