cairn_tests(gpu cairn_gpu cairn_logits cairn_prefix cairn_drafting_model cairn_lavapipe llamacpp::ggml)
