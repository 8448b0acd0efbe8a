cairn_tests(drafters cairn_drafting_model cairn_engine cairn_oracle llamacpp::llama)
