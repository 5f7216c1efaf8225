# Builds libcbm with Cargo, for add_subdirectory() or FetchContent. See docs/c.md.
#   cbm::cbm       the static library
#   cbm::shared    the shared library, on a system that has them
#   cbm_embed()    makes a header from a model
cmake_minimum_required(VERSION 3.20)
project(cbm NONE)

set(CBM_RUST_TARGET "" CACHE STRING "The Rust target, such as thumbv7em-none-eabihf; empty for this machine")
option(CBM_READER_ONLY "Leave out the runtime, for a program with its own kernels" OFF)
set(CBM_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")
set(CBM_CARGO_OPTIONS "" CACHE STRING "More options for Cargo, such as --offline")
find_program(CBM_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)

if(CMAKE_CROSSCOMPILING AND NOT CBM_RUST_TARGET)
  message(FATAL_ERROR "A cross build needs CBM_RUST_TARGET; docs/c.md lists the value for each core")
endif()

set(profile release)
set(options --package cbm-capi --target-dir "${CBM_TARGET_DIR}" ${CBM_CARGO_OPTIONS})
set(kinds static shared)
if(CBM_RUST_TARGET)
  list(APPEND options --target "${CBM_RUST_TARGET}")
endif()
if(CBM_RUST_TARGET MATCHES "-none")
  set(profile firmware)
  set(kinds static)
endif()
if(CBM_READER_ONLY)
  list(APPEND options --no-default-features)
endif()

# Each kind is built only if something links it, so a static cross build needs no linker for Cargo.
foreach(kind IN LISTS kinds)
  string(TOUPPER ${kind} KIND)
  set(file "${CMAKE_${KIND}_LIBRARY_PREFIX}cbm${CMAKE_${KIND}_LIBRARY_SUFFIX}")
  cmake_path(SET built NORMALIZE "${CBM_TARGET_DIR}/${CBM_RUST_TARGET}/${profile}/${file}")
  set(library "${CMAKE_CURRENT_BINARY_DIR}/${file}")
  string(REPLACE static staticlib crate_type ${kind})
  string(REPLACE shared cdylib crate_type ${crate_type})
  add_custom_target(cbm_build_${kind}
    COMMAND "${CBM_CARGO}" rustc ${options} --profile ${profile} --crate-type ${crate_type}
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}" "${library}"
    BYPRODUCTS "${library}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" USES_TERMINAL VERBATIM)
  add_library(cbm_${kind} ${KIND} IMPORTED GLOBAL)
  set_target_properties(cbm_${kind} PROPERTIES IMPORTED_LOCATION "${library}" IMPORTED_NO_SONAME ON)
  target_include_directories(cbm_${kind} INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")
  add_dependencies(cbm_${kind} cbm_build_${kind})
endforeach()

add_library(cbm::cbm ALIAS cbm_static)
if(NOT APPLE AND NOT MSVC)
  # Without this, a program holds every kernel and feature.
  target_link_options(cbm_static INTERFACE "LINKER:--gc-sections")
endif()
if(CBM_RUST_TARGET MATCHES "-none")
  # Rust's objects say that the stack is not executable and GCC's say nothing, which GNU ld would warn of.
  target_link_options(cbm_static INTERFACE "LINKER:-z,noexecstack")
endif()
if(TARGET cbm_shared)
  add_library(cbm::shared ALIAS cbm_shared)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    target_link_libraries(cbm_static INTERFACE pthread dl m)
  endif()
endif()

# cbm_embed(TARGET NAME MODEL.cbm [options of cbm embed...]) lets TARGET include "NAME.h".
function(cbm_embed target name model)
  find_program(CBM_COMMAND cbm HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
  cmake_path(ABSOLUTE_PATH model)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/cbm_embedded")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT "${folder}/${name}.h"
    COMMAND "${CBM_COMMAND}" embed "${model}" --lang c --name "${name}" -o "${folder}/${name}.h" ${ARGN}
    DEPENDS "${model}" "${CBM_COMMAND}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" VERBATIM)
  target_sources(${target} PRIVATE "${folder}/${name}.h")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()
