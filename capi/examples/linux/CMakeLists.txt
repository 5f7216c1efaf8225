cmake_minimum_required(VERSION 3.20)
project(cbm_linux_example C)

add_subdirectory(../.. cbm)

add_executable(run main.c)
target_link_libraries(run PRIVATE cbm::cbm)

add_executable(run_shared main.c)
target_link_libraries(run_shared PRIVATE cbm::shared)
