// Runs a model on token ids and prints the logits of each position as raw 32-bit floats.

#include <cstdio>
#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cpu/cpu_backend.h"
#include "models/registry.h"

namespace cairn {
namespace {

void dump_logits(const char* path, std::span<char*> ids) {
  const bool is_exact = ids.front() == std::string_view("--f32-cache");
  std::vector<Token> tokens;
  for (const char* id : ids.subspan(is_exact ? 1 : 0)) {
    tokens.push_back(std::stoi(id));
  }
  const ModelFile file(path);
  const Program program = load_program(file);
  const auto backend = make_cpu_backend(program);
  const CacheType type = is_exact ? CacheType::kF32 : CacheType::kF16;
  PagePool pool{CacheLayout(program.state, {{{type, type}}})};
  SequenceState sequence;
  Step step(pool);
  step.add(sequence, tokens, Logits::kAll);
  const StepLogits logits = backend->run(std::move(step));
  for (std::size_t position = 0; position < logits.size(); ++position) {
    std::fwrite(logits[position].data(), sizeof(float), logits[position].size(), stdout);
  }
}

}  // namespace
}  // namespace cairn

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: dump_logits MODEL.gguf [--f32-cache] TOKEN_ID...\n", stderr);
    return 2;
  }
  try {
    cairn::dump_logits(argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
