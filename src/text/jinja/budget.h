#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cairn::jinja {

// Templates come from strangers' model files, so everything that they can make grow has a limit.
inline constexpr std::size_t kMaxSourceBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxTextBytes = std::size_t{64} << 20;
inline constexpr std::size_t kMaxMemoryBytes = std::size_t{512} << 20;
inline constexpr int kMaxNesting = 128;  // Of tags, brackets, lists and dicts.
inline constexpr int kMaxDepth = 600;    // Of expressions, calls and filters under evaluation.

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::kInvalidArgument, format, std::forward<Args>(args)...);
}

// Meters rendering. Like an allocator, it is found through the thread that it lives on, since every
// operation on a value draws on it. Where there is none, nothing is metered. It must outlive the
// values made under it. A rendering makes its own, unless its caller has made one.
class Budget {
 public:
  explicit Budget(std::size_t most_steps, std::size_t most_bytes = kMaxMemoryBytes);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  // This thread's, or null.
  static Budget* active();

  // Throws past the limit on memory.
  void take_bytes(std::size_t bytes);
  void return_bytes(std::size_t bytes) { bytes_ -= bytes; }

 private:
  friend class Descent;
  friend void spend(std::size_t steps);

  std::size_t most_steps_;
  std::size_t most_bytes_;
  std::size_t steps_ = 0;
  std::size_t bytes_ = 0;
  int depth_ = 0;
};

// All throw past the limit on steps. spend_on_bytes is for copying, comparing and searching.
void spend(std::size_t steps);
inline void spend_on_bytes(std::size_t bytes) {
  spend(1 + bytes / 64);
}
// A float's exact digits come from long division.
inline void spend_on_digits(std::size_t digits) {
  spend(2 * digits);
}

// Counts memory against this thread's budget for as long as it lives.
class Reservation {
 public:
  Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  // Throws past the limit on memory.
  void resize(std::size_t bytes);

 private:
  Budget* budget_;
  std::size_t bytes_ = 0;
};

// Charges a container's memory, and the steps to fill it, before it is allocated. So half-built
// lists and passing copies count too.
template <class Item>
class MeteredAllocator {
 public:
  // NOLINTBEGIN(readability-identifier-naming): the standard's names.
  using value_type = Item;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;
  // NOLINTEND(readability-identifier-naming)

  MeteredAllocator select_on_container_copy_construction() const { return {}; }
  bool operator==(const MeteredAllocator&) const = default;

  Item* allocate(std::size_t count) {
    if (budget_ != nullptr) {
      spend(count * sizeof(Item) / 64);
      budget_->take_bytes(count * sizeof(Item));
    }
    return std::allocator<Item>().allocate(count);
  }

  void deallocate(Item* items, std::size_t count) {
    if (budget_ != nullptr) {
      budget_->return_bytes(count * sizeof(Item));
    }
    std::allocator<Item>().deallocate(items, count);
  }

 private:
  Budget* budget_ = Budget::active();
};

template <class Item>
using MeteredVector = std::vector<Item, MeteredAllocator<Item>>;

// One level of recursion.
class Descent {
 public:
  // In the rendering under way.
  Descent();
  Descent(int& depth, int limit);
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

}  // namespace cairn::jinja
