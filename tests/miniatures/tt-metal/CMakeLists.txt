cmake_minimum_required(VERSION 3.20)
execute_process(
    COMMAND git describe --tags --dirty
    WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
    OUTPUT_VARIABLE described
    OUTPUT_STRIP_TRAILING_WHITESPACE
)
project(miniature C CXX)
option(ENABLE_DISTRIBUTED "Link MPI" ON)
option(WIDE_TILES "A default that CMake's cache would keep" OFF)
if(NOT EXISTS ${CMAKE_SOURCE_DIR}/tt_metal/third_party/umd/umd.cpp)
    message(FATAL_ERROR "the submodule umd is empty")
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module)
add_subdirectory(third_party)
set(CMAKE_INSTALL_RPATH "$ORIGIN/build/lib;$ORIGIN")
file(CONFIGURE OUTPUT version.txt CONTENT "${described}")

add_library(tt-umd SHARED tt_metal/third_party/umd/umd.cpp)
set_target_properties(tt-umd PROPERTIES VERSION 0.78.0 SOVERSION 0)
target_link_libraries(tt-umd PRIVATE ${NUMA_LIBRARY})

add_subdirectory(tt_metal/third_party/tracy)

file(GLOB operations CONFIGURE_DEPENDS ttnn/cpp/operations/*.cpp)
add_library(tt_metal SHARED tt_metal/metal.cpp ${operations})
set_target_properties(tt_metal PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 2)
target_include_directories(tt_metal PRIVATE tt_metal tt_metal/impl tt_metal/hw/inc)
target_precompile_headers(tt_metal PRIVATE tt_metal/common.hpp)
target_compile_options(tt_metal PRIVATE -fpch-preprocess)
target_compile_definitions(tt_metal PRIVATE WIDE_TILES=$<BOOL:${WIDE_TILES}>)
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

add_subdirectory(tt_metal/hw)
install(TARGETS tt-umd tt_metal _ttnn LIBRARY DESTINATION lib)
