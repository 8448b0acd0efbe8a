cairn_tests(models cairn_oracle)
