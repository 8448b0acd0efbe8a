cairn_tests(text cairn_text cairn_test_support)
cairn_compile_alone(grammar_test.cc sampler_test.cc)
