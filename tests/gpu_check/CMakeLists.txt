file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(gpu_check ${sources})
target_link_libraries(gpu_check PRIVATE cairn_gpu cairn_logits llamacpp::ggml-vulkan)
# The archive carries every library that it names.
target_link_options(gpu_check PRIVATE -Wl,--as-needed)
target_compile_options(gpu_check PRIVATE -Og)
set_target_properties(gpu_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(archive ${CMAKE_BINARY_DIR}/cairn-gpu-check.tar.gz)
add_custom_command(OUTPUT ${archive}
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:gpu_check> -DARCHIVE=${archive}
    -DPREFIX=${GGML_INCLUDE_DIR}/.. -DLICENSE=${PROJECT_SOURCE_DIR}/LICENSE
    -P ${CMAKE_CURRENT_SOURCE_DIR}/pack.cmake
  DEPENDS gpu_check pack.cmake gpu-check ${PROJECT_SOURCE_DIR}/packaging/bundle.cmake
  VERBATIM)
add_custom_target(gpu_check_archive ALL DEPENDS ${archive})
