cmake_minimum_required(VERSION 3.28)
project(cairn VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

# The compiler must not fuse multiplies and adds on its own: where it does depends on inlining,
# and results would then depend on which kernel variant ran.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Werror)
# Messages name sources without the folder in which they were built.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

include(cmake/sanitizers.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# A folder depends only on folders before it.
cairn_folders(base weights kv program models cpu gpu prefix text quality draft engine chat server cli)
cairn_fuzz_coverage(weights models prefix text quality chat server cli)

add_subdirectory(packaging)

enable_testing()
add_subdirectory(tests)
add_subdirectory(bench)
