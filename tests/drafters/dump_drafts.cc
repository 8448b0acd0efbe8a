// Prints what a drafter proposes after some tokens, and its logits, as JSON. Caches are F32.

#include <fmt/ranges.h>

#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "drafters/drafting_model.h"

int main(int argc, char** argv) {
  if (argc < 7) {
    std::fputs("usage: dump_drafts MODEL.gguf DRAFTER.gguf MOST P_MIN TOKEN_ID...\n", stderr);
    return 2;
  }
  try {
    std::vector<cairn::Token> tokens;
    for (const char* id : std::span(argv + 5, argv + argc)) {
      tokens.push_back(std::stoi(id));
    }
    const cairn::DraftingModel model(argv[1], argv[2]);
    constexpr cairn::LayerTypes kExact = {cairn::CacheType::kF32, cairn::CacheType::kF32};
    const cairn::DraftTrace trace = model.draft(tokens, std::stoul(argv[3]), std::stod(argv[4]),
                                                {.layers = {kExact}, .draft_types = kExact});
    fmt::print(R"({{"tokens": {}, "logits": {}}})", trace.tokens, trace.logits);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
