cairn_tests(cli cairn_cli cairn_test_support)
cairn_compile_alone(flags_test.cc)
