cmake_minimum_required(VERSION 3.20)
project(miniature CXX)

execute_process(COMMAND git describe --tags WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module)
find_path(MPI_HEADERS mpi.h PATH_SUFFIXES mpi openmpi REQUIRED)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
file(WRITE ${CMAKE_SOURCE_DIR}/runtime/hw/linker.ld "")

add_library(tt-umd SHARED tt_metal/third_party/umd/umd.cpp)
set_target_properties(tt-umd PROPERTIES VERSION 0.78.0 SOVERSION 0)
target_link_libraries(tt-umd PRIVATE hwloc numa)

add_library(tracy SHARED tt_metal/tracy.cpp)

# Enough objects for a hit rate to mean something.
foreach(number RANGE 1 8)
    file(CONFIGURE OUTPUT unit${number}.cpp CONTENT "int unit${number}() { return ${number}; }")
    list(APPEND units ${CMAKE_BINARY_DIR}/unit${number}.cpp)
endforeach()
add_library(tt_metal SHARED ${units} tt_metal/metal.cpp)
target_include_directories(tt_metal PRIVATE ${MPI_HEADERS})
target_link_libraries(tt_metal PRIVATE tt-umd tracy mpi)

Python3_add_library(_ttnn MODULE ttnn/cpp/module.cpp)
target_link_libraries(_ttnn PRIVATE tt_metal)
