cairn_library(server cairn_chat cairn_engine cairn_gpu nlohmann_json::nlohmann_json OpenSSL::Crypto)
# httplib's own target turns on TLS and compression, which double its compile time.
target_include_directories(cairn_server SYSTEM PRIVATE
  $<TARGET_PROPERTY:httplib::httplib,INTERFACE_INCLUDE_DIRECTORIES>)
# TypeSafe's SDK compresses request bodies wherever Python has zstd.
target_link_libraries(cairn_server PRIVATE zstd::libzstd_shared ZLIB::ZLIB)
set_source_files_properties(http_server.cc PROPERTIES
  COMPILE_DEFINITIONS "CPPHTTPLIB_ZSTD_SUPPORT;CPPHTTPLIB_ZLIB_SUPPORT")
# A request spends its time in the engine, so this folder is compiled for a quick build.
target_compile_options(cairn_server PRIVATE -Og)

include(embed_web_files.cmake)
embed_web_files(${CMAKE_CURRENT_BINARY_DIR}/web_files.inc)
set_source_files_properties(web_page.cc PROPERTIES
  COMPILE_OPTIONS -isystem${CMAKE_CURRENT_BINARY_DIR})
