// Times prefix cache lookups for caches and prompts of several sizes.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <random>
#include <vector>

#include "base/error.h"
#include "prefix/prefix_cache.h"

namespace cairn {
namespace {

using Tokens = std::vector<Token>;

constexpr std::size_t kSystemPrompts = 4;
constexpr std::size_t kPrompts = 100;

// A cache of conversations that share a few system prompts, each a quarter of their length.
class Conversations {
 public:
  Conversations(std::size_t entries, std::size_t tokens) {
    std::vector<Tokens> systems(kSystemPrompts);
    for (Tokens& system : systems) {
      append(system, tokens / 4);
    }
    for (std::size_t entry = 0; entry < entries; ++entry) {
      Tokens prompt = systems[entry % kSystemPrompts];
      append(prompt, tokens - prompt.size());
      cache_.publish("", SequenceState::allocate(pool_, prompt, {}), StateRole::kOrdinary);
      if (entry % (entries / kPrompts) == 0) {
        prompts_.push_back(std::move(prompt));
      }
    }
  }

  // The mean of a hit, the copy of its state included.
  double microseconds() const {
    const auto start = std::chrono::steady_clock::now();
    for (const Tokens& prompt : prompts_) {
      ensure(cache_.find("", prompt).state.length() == prompt.size(), "every lookup hits");
    }
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    return time.count() / static_cast<double>(prompts_.size());
  }

 private:
  void append(Tokens& tokens, std::size_t count) {
    std::generate_n(std::back_inserter(tokens), count, [&] { return random_() % 150000; });
  }

  std::mt19937 random_{1};
  PagePool pool_{CacheLayout({.kv_layers = {}, .recurrent_floats = {16}})};
  PrefixCache cache_{pool_.layout(), PagePool::kUnlimited, 4};
  std::vector<Tokens> prompts_;
};

}  // namespace
}  // namespace cairn

int main() try {
  fmt::print("| Prompt tokens | 1,000 entries, µs | 10,000 entries, µs |\n|--:|--:|--:|\n");
  for (const std::size_t tokens : {1024, 4096, 16384}) {
    const cairn::Conversations few(1000, tokens);
    const cairn::Conversations many(10000, tokens);
    std::array<std::vector<double>, 2> times;
    for (int round = 0; round < 21; ++round) {
      times[0].push_back(few.microseconds());
      times[1].push_back(many.microseconds());
    }
    std::ranges::for_each(times, std::ranges::sort);
    fmt::print("| {} | {:.1f} | {:.1f} |\n", tokens, times[0][10], times[1][10]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
