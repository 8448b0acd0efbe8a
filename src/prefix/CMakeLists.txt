cairn_library(prefix cairn_kv cairn_weights)
