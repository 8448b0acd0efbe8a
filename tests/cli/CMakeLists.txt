cairn_tests(cli cairn_cli cairn_test_support)
