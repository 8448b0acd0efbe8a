#pragma once

#include <cstddef>
#include <utility>

#include "base/error.h"

namespace cairn::jinja {

// Templates come from strangers' model files, so everything that they can make grow has a limit.
inline constexpr std::size_t kMaxSourceBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxTextBytes = std::size_t{64} << 20;
inline constexpr std::size_t kMaxMemoryBytes = std::size_t{512} << 20;
inline constexpr std::size_t kMaxSteps = 50'000'000;
inline constexpr int kMaxNesting = 128;  // Of tags, brackets, lists and dicts.
inline constexpr int kMaxDepth = 600;    // Of expressions and calls under evaluation.

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::kInvalidArgument, format, std::forward<Args>(args)...);
}

// Meters one rendering. Like an allocator, it is found through the thread that it lives on, since
// every operation on a value draws on it. Where there is none, nothing is metered. It must outlive
// the values made under it.
class Budget {
 public:
  Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

 private:
  friend class Reservation;
  friend void spend(std::size_t steps);

  std::size_t steps_ = 0;
  std::size_t bytes_ = 0;
};

// Both throw past kMaxSteps. spend_on_bytes is for copying, comparing and searching.
void spend(std::size_t steps);
inline void spend_on_bytes(std::size_t bytes) {
  spend(1 + bytes / 64);
}

// Counts memory against this thread's budget for as long as it lives.
class Reservation {
 public:
  Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  // Throws past kMaxMemoryBytes.
  void resize(std::size_t bytes);

 private:
  Budget* budget_;
  std::size_t bytes_ = 0;
};

// One level of recursion.
class Descent {
 public:
  Descent(int& depth, int limit);
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

}  // namespace cairn::jinja
