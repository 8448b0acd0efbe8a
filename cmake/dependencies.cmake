find_package(Threads REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(GTest CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(httplib CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(utf8proc CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(zstd CONFIG REQUIRED)

# llama.cpp's own CMake package links every ggml back end into each user of ggml-base.
find_path(GGML_INCLUDE_DIR ggml.h REQUIRED)
foreach(library ggml-base ggml-vulkan ggml llama)
  find_library(${library}_LOCATION ${library} REQUIRED)
  add_library(llamacpp::${library} SHARED IMPORTED)
  set_target_properties(llamacpp::${library} PROPERTIES
    IMPORTED_LOCATION ${${library}_LOCATION}
    INTERFACE_INCLUDE_DIRECTORIES ${GGML_INCLUDE_DIR})
endforeach()

# The CUDA build's back end needs the driver's library, which is outside the linker's root.
if(EXISTS ${GGML_INCLUDE_DIR}/../lib/libggml-cuda.so)
  add_link_options(-Wl,--allow-shlib-undefined)
endif()
