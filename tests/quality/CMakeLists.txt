cairn_tests(quality cairn_quality)
