cairn_tests(cpu cairn_logits cairn_prefix)
# These do their own arithmetic.
set_source_files_properties(attention_test.cc matmul_test.cc PROPERTIES COMPILE_OPTIONS -O1)
