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

std::optional<std::size_t> recurrent_layer_of(const Op& any) {
  if (const auto* net = std::get_if<op::DeltaNet>(&any)) {
    return net->recurrent_layer;
  }
  if (const auto* convolution = std::get_if<op::CausalConvolution>(&any)) {
    return convolution->recurrent_layer;
  }
  if (const auto* delay = std::get_if<op::Delay>(&any)) {
    return delay->recurrent_layer;
  }
  return std::nullopt;
}

}  // namespace cairn
