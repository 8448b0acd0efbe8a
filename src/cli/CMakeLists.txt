cairn_library(cli
  cairn_weights
  cairn_engine
  CLI11::CLI11
)
# Flags are parsed once, and optimising CLI11 doubles its compile time.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(cairn main.cc)
target_link_libraries(cairn PRIVATE cairn_cli)
