cairn_tests(cpu cairn_logits)
