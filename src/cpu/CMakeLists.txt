cairn_library(cpu cairn_program hwy::hwy)

# Each target compiles every kernel again, so x86 keeps three: AVX-512 with VNNI, AVX2 and SSE2.
# Kernels hold vectors in arrays, which rules out vectors of unknown size.
target_compile_definitions(cairn_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)")

# Highway compiles a file for each target by including it again.
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cc)
cairn_compile_alone(${kernels})

if(CAIRN_SANITIZE)
  # One target builds in a third of the time. On x86 it is AVX2.
  target_compile_definitions(cairn_cpu PRIVATE HWY_COMPILE_ONLY_STATIC)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    target_compile_options(cairn_cpu PRIVATE -march=haswell -maes)
  endif()
endif()
if(CAIRN_SANITIZE STREQUAL "address")
  # In unrolled loops these take minutes to compile. Each access still has its bounds checked.
  set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS
    "-fno-sanitize=alignment,null,object-size,pointer-overflow;-fno-sanitize-address-use-after-scope")
endif()
