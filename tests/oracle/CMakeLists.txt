add_library(cairn_logits STATIC logits.cc)
target_link_libraries(cairn_logits PUBLIC cairn_test_support cairn_models cairn_cpu)

add_library(cairn_oracle STATIC libllama.cc)
target_link_libraries(cairn_oracle PUBLIC cairn_logits PRIVATE llamacpp::llama llamacpp::ggml)

add_executable(measure_divergence measure_divergence.cc)
target_link_libraries(measure_divergence PRIVATE cairn_oracle)
set_target_properties(measure_divergence PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
add_library(linger MODULE linger.cc)
