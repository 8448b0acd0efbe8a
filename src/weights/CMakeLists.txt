cairn_library(weights cairn_base llamacpp::ggml-base)
