cairn_library(engine cairn_program cairn_text)
