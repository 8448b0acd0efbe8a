cairn_library(models cairn_program)
