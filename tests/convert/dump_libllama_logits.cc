// As dump_logits, but libllama runs the model.

#include <cstdio>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "oracle/libllama.h"

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::fputs("usage: dump_libllama_logits MODEL.gguf TOKEN_ID...\n", stderr);
    return 2;
  }
  std::vector<cairn::Token> tokens;
  for (const char* id : std::span(argv + 2, argv + argc)) {
    tokens.push_back(std::stoi(id));
  }
  for (const std::vector<float>& row : cairn::libllama_logits(argv[1], tokens)) {
    std::fwrite(row.data(), sizeof(float), row.size(), stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
