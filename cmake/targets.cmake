# cairn_folders(folders...): builds these folders of src/, once their includes are found to be in order.
function(cairn_folders)
  set(script ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake)
  list(JOIN ARGN , folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc src/*.h)
  add_custom_command(OUTPUT includes.checked
    COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}/src -DFOLDERS=${folders} -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch includes.checked
    DEPENDS ${script} ${sources} COMMENT "Checking the order of includes" VERBATIM)
  add_custom_target(check_includes DEPENDS includes.checked)
  foreach(folder ${ARGN})
    add_subdirectory(src/${folder})
    add_dependencies(cairn_${folder} check_includes)
  endforeach()
endfunction()

# cairn_library(NAME dependencies...): the library cairn_NAME, from every source in this folder.
function(cairn_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(cairn_${name} STATIC ${sources})
  target_include_directories(cairn_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(cairn_${name} PUBLIC ${ARGN})
endfunction()

# cairn_tests(NAME dependencies...): the test program NAME_test, from every source in this folder.
function(cairn_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  # Tests spend their time in the libraries; optimising them only slows the build.
  target_compile_options(${name}_test PRIVATE -O0)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

# cairn_compile_alone(sources...): keeps these out of the sanitizer builds' batches.
function(cairn_compile_alone)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
