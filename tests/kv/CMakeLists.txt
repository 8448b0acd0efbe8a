cairn_tests(kv cairn_kv)
