cairn_tests(cpu cairn_oracle)
