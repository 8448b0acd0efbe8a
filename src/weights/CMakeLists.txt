cairn_library(weights cairn_base llamacpp::ggml-base nlohmann_json::nlohmann_json)
