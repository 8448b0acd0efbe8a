#include "chat/decisions/option_orders.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

namespace cairn {
namespace {

// `count`, or the number of permutations of `size` things if that is less.
std::size_t possible_orders(std::size_t size, std::size_t count) {
  std::size_t permutations = 1;
  for (std::size_t factor = 2; factor <= size && permutations < count; ++factor) {
    permutations *= factor;
  }
  return std::min(permutations, count);
}

}  // namespace

std::vector<OptionOrder> option_orders(const Question& question, std::size_t count) {
  OptionOrder order(question.options.size());
  std::iota(order.begin(), order.end(), 0);
  count =
      possible_orders(order.size(), question.is_scale ? std::min<std::size_t>(count, 2) : count);

  std::vector<OptionOrder> orders = {order};
  std::ranges::reverse(order);
  std::mt19937 random(1);
  while (orders.size() < count) {
    if (std::ranges::count(orders, order) == 0) {
      orders.push_back(order);
    }
    // std::shuffle differs between standard libraries.
    for (std::size_t left = order.size(); left > 1; --left) {
      std::swap(order[left - 1], order[random() % left]);
    }
  }
  return orders;
}

}  // namespace cairn
