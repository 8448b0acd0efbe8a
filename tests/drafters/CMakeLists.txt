add_library(cairn_drafting_model STATIC drafting_model.cc counting_models.cc)
target_link_libraries(cairn_drafting_model PUBLIC cairn_test_support cairn_draft cairn_cpu)

add_executable(generate_drafter generate_drafter.cc)
target_link_libraries(generate_drafter PRIVATE cairn_test_support)

add_executable(dump_drafts dump_drafts.cc)
target_link_libraries(dump_drafts PRIVATE cairn_drafting_model)

set_target_properties(generate_drafter dump_drafts PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

add_subdirectory(cases)
