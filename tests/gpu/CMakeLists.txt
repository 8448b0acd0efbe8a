cairn_tests(gpu cairn_gpu cairn_logits cairn_prefix cairn_drafting_model cairn_lavapipe llamacpp::ggml)
# For faulty_driver.cc.
target_link_options(gpu_test PRIVATE
  LINKER:--wrap=ggml_backend_dev_buffer_type
  LINKER:--wrap=ggml_backend_dev_supports_op
  LINKER:--wrap=ggml_backend_graph_compute_async)
