add_executable(read_rate read_rate.cc)
target_link_libraries(read_rate PRIVATE cairn_base)
set_target_properties(read_rate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bench)
