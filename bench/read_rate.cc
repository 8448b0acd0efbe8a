// read_rate THREADS: prints how many bytes a second that many threads can read from memory, which
// bounds the speed of decoding.

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/thread_pool.h"

namespace cairn {
namespace {

constexpr std::size_t kBytes = 1024 * kMiB;
constexpr std::size_t kLineWords = 8;

// One load brings in a whole cache line. How many streams keep memory busiest varies by processor.
template <std::size_t kStreams>
std::uint64_t touch_lines(const std::uint64_t* words, std::size_t count) {
  const std::size_t length = count / kStreams;
  std::uint64_t sum = 0;
  for (std::size_t index = 0; index < length; index += kLineWords) {
    for (std::size_t stream = 0; stream < kStreams; ++stream) {
      __builtin_prefetch(words + stream * length + index + 32 * kLineWords);
      sum += words[stream * length + index];
    }
  }
  return sum;
}

double best_rate(std::size_t thread_count) {
  const Buffer memory(kBytes);
  std::memset(memory.data(), 1, kBytes);
  ThreadPool threads(thread_count);
  const std::size_t share = kBytes / sizeof(std::uint64_t) / threads.size();
  std::atomic<std::uint64_t> sink = 0;
  double best = 0;
  for (int round = 0; round < 4; ++round) {
    for (const auto touch : {touch_lines<1>, touch_lines<2>, touch_lines<4>}) {
      const auto start = std::chrono::steady_clock::now();
      threads.for_each(threads.size(), [&](std::size_t task, std::size_t) {
        sink += touch(memory.as<std::uint64_t>() + task * share, share);
      });
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      best = std::max(best, kBytes / time.count());
    }
  }
  return best;
}

}  // namespace
}  // namespace cairn

int main(int argc, char** argv) try {
  fmt::print("{:.0f}\n", cairn::best_rate(argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 1));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
