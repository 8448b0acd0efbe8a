cairn_library(text cairn_weights llamacpp::llama llamacpp::ggml nlohmann_json::nlohmann_json utf8proc::utf8proc)
