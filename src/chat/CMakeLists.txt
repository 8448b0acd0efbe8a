cairn_library(chat cairn_engine cairn_quality cairn_text)
# Its Value and Kind are Jinja's.
cairn_compile_alone(template_variables.cc)
