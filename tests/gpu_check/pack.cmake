# Packs PROGRAM into ARCHIVE, with the libraries that it takes from the conda environment PREFIX
# and their licences.
cmake_minimum_required(VERSION 4.3)
include(${CMAKE_CURRENT_LIST_DIR}/../../packaging/bundle.cmake)

cmake_path(GET ARCHIVE PARENT_PATH parent)
set(folder ${parent}/cairn-gpu-check)
file(REMOVE_RECURSE ${folder})
file(COPY ${CMAKE_CURRENT_LIST_DIR}/gpu-check ${LICENSE} DESTINATION ${folder})
bundle_program(PROGRAM ${PROGRAM} BIN ${folder}/bin LIB ${folder}/lib LICENCES ${folder}/licences)
file(MAKE_DIRECTORY ${folder}/loader)
file(RENAME ${folder}/lib/libvulkan.so.1 ${folder}/loader/libvulkan.so.1)

execute_process(COMMAND ${CMAKE_COMMAND} -E tar czf ${ARCHIVE} cairn-gpu-check
  WORKING_DIRECTORY ${parent} COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${folder})
