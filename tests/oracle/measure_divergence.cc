// measure_divergence direct|from-f32 MODEL TEXT
//
// Prints Cairn's mean KL divergence from libllama, or else Cairn's and then libllama's from a run
// of the weights decoded to F32.

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

#include "oracle/libllama.h"

int main(int argc, char** argv) try {
  using namespace cairn;
  if (argc != 4) {
    std::fputs("usage: measure_divergence direct|from-f32 MODEL TEXT\n", stderr);
    return 2;
  }
  const char* model = argv[2];
  const std::vector<Token> tokens = libllama_tokens(model, argv[3]);
  if (std::string_view(argv[1]) == "direct") {
    fmt::print("{}\n",
               mean_divergence(libllama_logits(model, tokens), cairn_logits(model, tokens)));
  } else {
    // Over a short text, the distances swing with the last bits of each sum. One instruction set
    // gives
    // every machine the same bits.
    const std::vector<std::string> available = cpu_instruction_sets();
    const bool has_avx2 = std::ranges::find(available, "AVX2") != available.end();
    const Distances distances = distances_from_f32(model, tokens, {0, has_avx2 ? "AVX2" : ""});
    fmt::print("{} {}\n", distances.cairn, distances.libllama);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
