cairn_tests(text cairn_text cairn_test_support)
