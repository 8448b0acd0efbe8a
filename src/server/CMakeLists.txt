cairn_library(server cairn_chat cairn_engine nlohmann_json::nlohmann_json OpenSSL::Crypto)
# httplib's own target turns on TLS and compression, which double its compile time.
target_include_directories(cairn_server SYSTEM PRIVATE
  $<TARGET_PROPERTY:httplib::httplib,INTERFACE_INCLUDE_DIRECTORIES>)
# A request spends its time in the engine, so this folder is compiled for a quick build.
target_compile_options(cairn_server PRIVATE -Og)
