cairn_library(cli
  cairn_weights
  cairn_models
  cairn_cpu
  cairn_gpu
  cairn_quality
  cairn_server
  CLI11::CLI11
)
target_link_libraries(cairn_cli PRIVATE CURL::libcurl llamacpp::ggml)
# Commands spend their time in the libraries, so this folder is compiled for a quick build.
target_compile_options(cairn_cli PRIVATE -Og)
# Flags are parsed once, and optimising CLI11 doubles its compile time.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(cairn main.cc)
target_link_libraries(cairn PRIVATE cairn_cli)
