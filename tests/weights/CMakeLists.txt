cairn_tests(weights cairn_test_support)

find_program(LLAMA_QUANTIZE llama-quantize REQUIRED)
find_program(LLAMA_GGUF_SPLIT llama-gguf-split REQUIRED)
target_compile_definitions(weights_test PRIVATE
  LLAMA_QUANTIZE="${LLAMA_QUANTIZE}" LLAMA_GGUF_SPLIT="${LLAMA_GGUF_SPLIT}")
