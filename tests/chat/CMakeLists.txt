add_executable(render_template render_template.cc)
target_link_libraries(render_template PRIVATE cairn_chat)
target_compile_options(render_template PRIVATE -O0)
set_target_properties(render_template PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

add_subdirectory(decisions)
add_subdirectory(output)
