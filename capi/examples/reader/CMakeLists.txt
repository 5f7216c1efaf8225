cmake_minimum_required(VERSION 3.20)
project(cbm_reader_example C)

set(CBM_READER_ONLY ON CACHE BOOL "")
set(MODEL ../../../examples/digits/digits.cbm CACHE STRING "The .cbm file to embed")
add_subdirectory(../.. cbm)

add_executable(walk main.c)
target_link_libraries(walk PRIVATE cbm::cbm)
cbm_embed(walk network "${MODEL}")
