# The toolchain is unpacked into the source tree, and only a stamp in the build folder says so.
set(sfpi ${CMAKE_SOURCE_DIR}/runtime/sfpi)
file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/sfpi/compile release)
if(NOT EXISTS ${CMAKE_BINARY_DIR}/sfpi-${release}.stamp)
    message(STATUS "Unpacking SFPI")
    file(GLOB stamps ${CMAKE_BINARY_DIR}/sfpi-*.stamp)
    file(REMOVE_RECURSE ${sfpi} ${stamps})
    file(COPY sfpi/compile DESTINATION ${sfpi})
    file(TOUCH ${CMAKE_BINARY_DIR}/sfpi-${release}.stamp)
endif()

# Neither rule names the headers or the toolchain, and the second does not even name its source.
set(noc ${CMAKE_SOURCE_DIR}/runtime/hw/lib/noc.o)
add_custom_command(
    OUTPUT ${noc}
    COMMAND sh ${sfpi}/compile firmware/noc.c ${noc}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS firmware/noc.c
)
set(stamp ${CMAKE_BINARY_DIR}/tt_metal/pre-compiled/.stamp)
add_custom_command(
    OUTPUT ${stamp}
    COMMAND ${CMAKE_COMMAND} -E make_directory ../pre-compiled
    COMMAND sh ${sfpi}/compile firmware/brisc.cc ../pre-compiled/brisc.elf
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
)
add_custom_target(firmware ALL DEPENDS ${noc} ${stamp})
