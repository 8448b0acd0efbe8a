cairn_library(base Threads::Threads spdlog::spdlog)
target_link_libraries(cairn_base PRIVATE OpenSSL::Crypto)
target_compile_definitions(cairn_base PUBLIC CAIRN_VERSION="${PROJECT_VERSION}")
