cairn_tests(prefix cairn_prefix cairn_logits)
set_source_files_properties(slot_file_test.cc PROPERTIES
  COMPILE_DEFINITIONS CAIRN_VERSION_1_SLOT="${CMAKE_CURRENT_SOURCE_DIR}/version-1.slot")
