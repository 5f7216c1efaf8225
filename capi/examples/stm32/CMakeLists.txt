cmake_minimum_required(VERSION 3.20)

# What a toolchain file would say. STM32CubeMX writes one for a real project.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard -Os")
project(cbm_stm32_example C)

set(CBM_RUST_TARGET thumbv7em-none-eabihf CACHE STRING "")
set(MODEL ../../../examples/digits/digits.cbm CACHE STRING "The .cbm file to embed")
add_subdirectory(../.. cbm)

add_executable(firmware main.c board.c)
target_link_libraries(firmware PRIVATE cbm::cbm)
target_link_options(firmware PRIVATE -nostartfiles --specs=nano.specs "-L${CMAKE_CURRENT_SOURCE_DIR}" -Tstm32f405.ld)
cbm_embed(firmware network "${MODEL}")
