cairn_library(kv cairn_base)
