// Counts the texts in which the loop guard, with its default options, finds a loop. Each file is
// cut into outputs of 4,096 tokens, and each of those is watched as reasoning and as an answer.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <span>
#include <vector>

#include "base/text_file.h"
#include "engine/loop_watch.h"
#include "text/tokenizer.h"
#include "weights/model_file.h"

namespace cairn {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kOutputTokens = 4096;

struct Tally {
  std::size_t alarms = 0;
  std::size_t tokens = 0;
  std::chrono::duration<double, std::micro> time{};
};

void watch(std::span<const Token> output, LoopWatch::Region region, const Tokenizer& tokenizer,
           const char* path, Tally& tally) {
  LoopWatch watcher({}, region);
  const Clock::time_point start = Clock::now();
  for (const Token token : output) {
    ++tally.tokens;
    if (const std::optional<Loop> loop = watcher.add(token, tokenizer.piece(token))) {
      fmt::print(stderr, "{}: {}\n", path, loop->detector);
      ++tally.alarms;
      break;
    }
  }
  tally.time += Clock::now() - start;
}

void count_alarms(const char* model, std::span<char*> paths) {
  const Tokenizer tokenizer(ModelFile(model).metadata());
  std::size_t outputs = 0;
  Tally reasoning;
  Tally visible;
  for (const char* path : paths) {
    const std::vector<Token> tokens =
        tokenizer.encode(MarkedText::from_request(read_text_file(path)));
    for (auto rest = std::span(tokens); rest.size() >= LoopGuardOptions().min_tokens; ++outputs) {
      const auto output = rest.first(std::min(rest.size(), kOutputTokens));
      watch(output, LoopWatch::Region::kReasoning, tokenizer, path, reasoning);
      watch(output, LoopWatch::Region::kVisible, tokenizer, path, visible);
      rest = rest.subspan(output.size());
    }
  }
  fmt::print(
      "{} outputs; alarms: {} as reasoning, {} as answers; {:.2f} microseconds a token\n", outputs,
      reasoning.alarms, visible.alarms,
      reasoning.time.count() / static_cast<double>(std::max<std::size_t>(reasoning.tokens, 1)));
}

}  // namespace
}  // namespace cairn

int main(int count, char** arguments) try {
  if (count < 3) {
    std::fputs("usage: loop_alarms MODEL.gguf FILE...\n", stderr);
    return 2;
  }
  cairn::count_alarms(arguments[1], {arguments + 2, arguments + count});
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
