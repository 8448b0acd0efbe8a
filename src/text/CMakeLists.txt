cairn_library(text cairn_weights llamacpp::llama llamacpp::ggml nlohmann_json::nlohmann_json utf8proc::utf8proc)
# Each has its own meaning for Kind.
cairn_compile_alone(grammar/regex_length.cc grammar/regex_parser.cc
  jinja/expression_parser.cc jinja/lexer.cc jinja/parser.cc)
