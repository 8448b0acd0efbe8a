file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/generate_model\\.cc$")
add_library(cairn_test_support STATIC ${sources})
target_include_directories(cairn_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cairn_test_support PUBLIC cairn_weights)

add_executable(generate_model generate_model.cc)
target_link_libraries(generate_model PRIVATE cairn_test_support)
set_target_properties(generate_model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
