cmake_minimum_required(VERSION 3.20)
project(miniature C CXX)
option(ENABLE_DISTRIBUTED "Link MPI" ON)

if(NOT EXISTS ${CMAKE_SOURCE_DIR}/tt_metal/third_party/umd/umd.cpp)
    message(FATAL_ERROR "the submodule umd is empty")
endif()

execute_process(COMMAND git describe --tags WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module)
add_subdirectory(third_party)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
file(WRITE ${CMAKE_SOURCE_DIR}/runtime/hw/linker.ld "")

add_library(tt-umd SHARED tt_metal/third_party/umd/umd.cpp)
set_target_properties(tt-umd PROPERTIES VERSION 0.78.0 SOVERSION 0)
target_link_libraries(tt-umd PRIVATE ${HWLOC_LIBRARY} ${NUMA_LIBRARY})

add_library(tracy SHARED tt_metal/tracy.cpp)

# Enough objects for a hit rate to mean something.
foreach(number RANGE 1 8)
    file(CONFIGURE OUTPUT unit${number}.cpp CONTENT "int unit${number}() { return ${number}; }")
    list(APPEND units ${CMAKE_BINARY_DIR}/unit${number}.cpp)
endforeach()
add_library(tt_metal SHARED ${units} tt_metal/metal.cpp)
target_link_libraries(tt_metal PRIVATE tt-umd tracy)
if(ENABLE_DISTRIBUTED)
    find_package(MPI QUIET COMPONENTS C)
    if(NOT MPI_FOUND)
        message(FATAL_ERROR "there is no MPI")
    endif()
    target_compile_definitions(tt_metal PRIVATE WITH_MPI)
    target_link_libraries(tt_metal PRIVATE MPI::MPI_C)
endif()

Python3_add_library(_ttnn MODULE ttnn/cpp/module.cpp)
target_link_libraries(_ttnn PRIVATE tt_metal)
