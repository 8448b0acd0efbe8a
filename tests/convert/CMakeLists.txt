add_executable(dump_logits dump_logits.cc)
target_link_libraries(dump_logits PRIVATE cairn_models cairn_cpu)

add_executable(dump_libllama_logits dump_libllama_logits.cc)
target_link_libraries(dump_libllama_logits PRIVATE cairn_oracle)

add_executable(dump_tokens dump_tokens.cc)
target_link_libraries(dump_tokens PRIVATE llamacpp::llama)

set_target_properties(dump_logits dump_libllama_logits dump_tokens PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
