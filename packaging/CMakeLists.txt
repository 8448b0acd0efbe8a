add_library(no_blas SHARED no_blas.cc)
target_include_directories(no_blas SYSTEM PRIVATE ${GGML_INCLUDE_DIR})
set_target_properties(no_blas PROPERTIES OUTPUT_NAME ggml-blas SOVERSION 0)

install(CODE "
  set(PROGRAM [[$<TARGET_FILE:cairn>]])
  set(NO_BLAS [[$<TARGET_FILE:no_blas>]])
  set(PREFIX [[${GGML_INCLUDE_DIR}/..]])
  set(STAGE [[${CMAKE_CURRENT_BINARY_DIR}/stage]])
  include([[${CMAKE_CURRENT_SOURCE_DIR}/install.cmake]])")

string(TOLOWER ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR} platform)
if(EXISTS ${GGML_INCLUDE_DIR}/../lib/libggml-cuda.so)
  string(APPEND platform -cuda)
endif()
set(CPACK_PACKAGE_FILE_NAME cairn-${PROJECT_VERSION}-${platform})
set(CPACK_GENERATOR TXZ)
set(CPACK_ARCHIVE_COMPRESSION_LEVEL 9)
include(CPack)
