#include "program/ops.h"

namespace cairn {

std::vector<const Tensor*> weight_matrices(const Op& any) {
  std::vector<const Tensor*> weights;
  if (const auto* linear = std::get_if<op::Linear>(&any)) {
    for (const op::Linear::Projection& projection : linear->projections) {
      weights.push_back(projection.weight);
    }
  } else if (const auto* gated = std::get_if<op::GatedLinear>(&any)) {
    weights = {gated->gate, gated->up};
  } else if (const auto* experts = std::get_if<op::Experts>(&any)) {
    weights = {experts->gate, experts->up, experts->down};
  }
  std::erase(weights, nullptr);
  return weights;
}

}  // namespace cairn
