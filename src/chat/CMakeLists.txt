cairn_library(chat cairn_text)
