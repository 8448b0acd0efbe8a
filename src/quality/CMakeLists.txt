cairn_library(quality cairn_cpu cairn_text)
