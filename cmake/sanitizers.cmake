set(CAIRN_SANITIZE "" CACHE STRING "address (with UBSan and libFuzzer's coverage) or thread")

if(CAIRN_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  # AddressSanitizer cannot see an index past a span's end that stays inside its allocation.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
elseif(CAIRN_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
elseif(CAIRN_SANITIZE)
  message(FATAL_ERROR "CAIRN_SANITIZE is address or thread, not '${CAIRN_SANITIZE}'")
endif()

if(CAIRN_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -fno-omit-frame-pointer")
  add_compile_options(${sanitizers})
  add_link_options(${sanitizers})
  # libstdc++ asks for loops to be unrolled, which instrumented code at -O1 cannot honour.
  add_compile_options(-Wno-pass-failed)

  # Most of a file's compile time goes to its libraries' headers, which a batch reads once. In a
  # batch, one file's private names reach the next, so the release build checks for shadows.
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)
  add_compile_options(-Wno-shadow)
endif()

# cairn_fuzz_coverage(folders...): lets libFuzzer see the branches that these folders take.
function(cairn_fuzz_coverage)
  if(CAIRN_SANITIZE STREQUAL "address")
    foreach(folder ${ARGN})
      target_compile_options(cairn_${folder} PRIVATE -fsanitize=fuzzer-no-link)
    endforeach()
  endif()
endfunction()
