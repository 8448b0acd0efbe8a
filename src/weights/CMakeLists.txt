cairn_library(weights cairn_base llamacpp::ggml-base nlohmann_json::nlohmann_json)
target_link_libraries(cairn_weights PRIVATE CURL::libcurl)
