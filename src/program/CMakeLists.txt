cairn_library(program cairn_kv cairn_weights)
