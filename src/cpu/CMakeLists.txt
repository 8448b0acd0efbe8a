cairn_library(cpu cairn_program hwy::hwy)

# Each target compiles every kernel again, so x86 keeps three: AVX-512 with VNNI, AVX2 and SSE2.
# Kernels hold vectors in arrays, which rules out vectors of unknown size.
target_compile_definitions(cairn_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)")
