#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <random>

namespace cairn::fuzz {

// Seeded choices, which are the same with any standard library.
class Dice {
 public:
  explicit Dice(std::uint32_t seed) : random_(seed) {}

  std::size_t below(std::size_t end) { return random_() % end; }
  bool one_in(std::size_t count) { return below(count) == 0; }

  template <class Item>
  Item one_of(std::initializer_list<Item> items) {
    return element(items);
  }
  // `items` must not be empty.
  template <class Range>
  auto& element(Range& items) {
    return *std::next(std::begin(items), static_cast<std::ptrdiff_t>(below(std::size(items))));
  }

  // A number near `usual`, or at the edge of a type.
  std::int64_t integer_for(std::int64_t usual) {
    // Unsigned, so that it may wrap.
    const auto near = static_cast<std::uint64_t>(usual);
    const std::uint64_t power = std::uint64_t{1} << below(64);
    const auto edge = std::uint64_t{1} << one_of({8, 16, 24, 30, 31, 32, 63});
    return static_cast<std::int64_t>(
        one_of<std::uint64_t>({0, 1, ~std::uint64_t{0}, below(9), near + 1, near - 1, near * 2,
                               near / 2, power, edge, edge - 1}));
  }

  double real_for(double usual) {
    using Float = std::numeric_limits<float>;
    using Double = std::numeric_limits<double>;
    return one_of<double>({0, 1, -usual, usual * 1e3, usual / 1e3, Float::max(),
                           Float::denorm_min(), Double::infinity(), Double::quiet_NaN()});
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace cairn::fuzz
