#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <optional>

namespace cairn {

struct Timings;

using Seconds = std::chrono::duration<double>;

struct Histogram {
  // In seconds: from a token of a small model to a long prompt on a slow machine.
  static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01,  0.025, 0.05, 0.1,
                                         0.25,  0.5,    1.0,   2.5,   5.0,   10.0, 25.0,
                                         50.0,  100.0,  250.0, 500.0, 1000.0};

  std::array<std::size_t, kBounds.size()> at_most = {};  // How many were within each bound.
  std::size_t count = 0;
  double sum = 0;

  void add(Seconds value, std::size_t times = 1);
};

// Over the requests that have finished.
struct RequestTotals {
  std::size_t computed_prompt_tokens = 0;
  std::size_t cached_tokens = 0;
  std::size_t generated_tokens = 0;
  std::size_t longest_sequence = 0;
  Seconds prompt_time{};
  Histogram queue;
  Histogram first_token;
  Histogram between_tokens;  // Each gap counts as its request's mean gap.
  Histogram whole;
};

// What the engine's timings leave out.
struct Latencies {
  Seconds preparation{};              // From the request's first byte to the queue.
  std::optional<Seconds> queue = {};  // A decision has none: its questions queue apart.
  Seconds whole{};
};

// One model's totals. Any thread may call it.
class RequestMetrics {
 public:
  void record(const Timings& timings, const Latencies& latencies);
  // For each choice after the first: it is no request, and has no prompt of its own.
  void record_answer(const Timings& timings);
  RequestTotals totals() const;

 private:
  mutable std::mutex mutex_;
  RequestTotals totals_;
};

}  // namespace cairn
