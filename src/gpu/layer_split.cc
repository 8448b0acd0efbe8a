#include "gpu/layer_split.h"

#include <algorithm>
#include <numeric>
#include <variant>

namespace cairn {
namespace {

// Of each layer's matrices, and then the logits'.
std::vector<double> matrix_bytes(const Program& program, std::size_t cpu_expert_layers) {
  const std::vector<std::size_t>& starts = program.layer_starts;
  std::vector<double> bytes(starts.size() + 1, 1);
  for (std::size_t layer = 0; layer < starts.size(); ++layer) {
    const std::size_t end = layer + 1 < starts.size() ? starts[layer + 1] : program.ops.size();
    for (const Op& any : std::span(program.ops).subspan(starts[layer], end - starts[layer])) {
      if (layer < cpu_expert_layers && std::holds_alternative<op::Experts>(any)) {
        continue;
      }
      const auto* linear = std::get_if<op::Linear>(&any);
      const bool gives_logits =
          linear != nullptr && linear->projections.front().output.index == program.logits.index;
      for (const Tensor* weight : weight_matrices(any)) {
        bytes[gives_logits ? starts.size() : layer] += static_cast<double>(weight->bytes.size());
      }
    }
  }
  return bytes;
}

// Lays the last `count` sizes end to end beside the shares. Each goes to the device that lies at
// the fraction `anchor` of its own length.
std::vector<Place> split(std::span<const double> sizes, std::size_t count,
                         std::span<const double> shares, double anchor) {
  std::vector<double> ends(shares.size());
  std::partial_sum(shares.begin(), shares.end(), ends.begin());
  const std::span<const double> moved = sizes.last(std::min(count, sizes.size()));
  const double total = std::reduce(moved.begin(), moved.end());
  std::vector<Place> places(sizes.size() - moved.size());
  double start = 0;
  for (const double size : moved) {
    const double point = (start + anchor * size) * ends.back() / total;
    places.emplace_back(std::upper_bound(ends.begin(), ends.end() - 1, point) - ends.begin());
    start += size;
  }
  return places;
}

}  // namespace

std::vector<Place> split_by_count(const Program& program, std::size_t count,
                                  std::span<const double> shares) {
  return split(std::vector<double>(program.layer_starts.size() + 1, 1), count, shares, 0);
}

std::vector<Place> split_by_bytes(const Program& program, std::size_t count,
                                  std::span<const double> shares, std::size_t cpu_expert_layers) {
  return split(matrix_bytes(program, cpu_expert_layers), count, shares, 0.5);
}

}  // namespace cairn
