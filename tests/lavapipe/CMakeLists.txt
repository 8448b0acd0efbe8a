add_library(cairn_lavapipe STATIC lavapipe.cc)
target_include_directories(cairn_lavapipe PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cairn_lavapipe PUBLIC cairn_base llamacpp::ggml-vulkan llamacpp::ggml-base)
target_compile_definitions(cairn_lavapipe PRIVATE
  CAIRN_VULKAN_DRIVERS="${PROJECT_SOURCE_DIR}/.env/check/share/vulkan/icd.d")
