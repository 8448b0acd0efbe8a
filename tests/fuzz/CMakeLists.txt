# fuzz_targets(FOLDER dependencies...): the library cairn_fuzz_FOLDER, from every source there.
function(fuzz_targets folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_library(cairn_fuzz_${folder} STATIC ${sources})
  target_link_libraries(cairn_fuzz_${folder} PUBLIC cairn_test_support ${ARGN})
  target_compile_options(cairn_fuzz_${folder} PRIVATE -O0)
endfunction()

fuzz_targets(files cairn_drafting_model cairn_models cairn_prefix cairn_quality cairn_text)

add_executable(damage_models damage_models.cc)
target_link_libraries(damage_models PRIVATE cairn_fuzz_files)
target_compile_options(damage_models PRIVATE -O0)
set_target_properties(damage_models PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

fuzz_targets(text cairn_cli)
target_compile_definitions(cairn_fuzz_text PRIVATE CAIRN_TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")

add_executable(fuzz_test seeds_test.cc)
target_link_libraries(fuzz_test PRIVATE cairn_fuzz_files cairn_fuzz_text GTest::gtest_main)
target_compile_options(fuzz_test PRIVATE -O0)
set_target_properties(fuzz_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
add_test(NAME fuzz COMMAND fuzz_test --gtest_brief=1)

if(CAIRN_SANITIZE STREQUAL "address")
  add_executable(fuzzer fuzzer.cc)
  target_link_libraries(fuzzer PRIVATE cairn_fuzz_files cairn_fuzz_text)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
endif()
