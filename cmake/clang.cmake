# The toolchain of the sanitizer builds: clang from .env/check, with the standard library, C library
# and packages of .env/build. GCC has no libFuzzer.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
set(build_env ${root}/.env/build)
execute_process(COMMAND ${build_env}/bin/g++ -dumpmachine
  OUTPUT_VARIABLE machine OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

set(CMAKE_CXX_COMPILER ${root}/.env/check/bin/clang++-22)
set(CMAKE_CXX_COMPILER_TARGET ${machine})
set(CMAKE_CXX_COMPILER_EXTERNAL_TOOLCHAIN ${build_env})
set(CMAKE_CXX_FLAGS_INIT "--sysroot=${build_env}/${machine}/sysroot -isystem ${build_env}/include")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -L${build_env}/lib -Wl,-rpath,${build_env}/lib")
set(CMAKE_MODULE_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
set(CMAKE_AR ${build_env}/bin/${machine}-ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${build_env}/bin/${machine}-ranlib CACHE FILEPATH "")
