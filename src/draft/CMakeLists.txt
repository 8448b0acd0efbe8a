cairn_library(draft cairn_prefix cairn_program)
