cairn_tests(base cairn_test_support)
