cairn_library(chat cairn_engine cairn_text)
