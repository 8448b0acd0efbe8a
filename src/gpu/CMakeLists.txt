cairn_library(gpu cairn_cpu llamacpp::ggml-base)
