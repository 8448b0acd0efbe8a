cairn_library(kv cairn_base llamacpp::ggml-base)
