#include "quality/widths.h"

#include <algorithm>
#include <cmath>

namespace cairn {
namespace {

using enum CacheType;

constexpr std::array kKvarnRungs = {kKvarn2, kKvarn3, kKvarn4, kKvarn5, kKvarn6, kKvarn8, kF16};
constexpr std::array kBlockRungs = {kQ20, kQ30, kQ40, kQ50, kQ60, kQ80, kF16};

}  // namespace

double relative_error(std::size_t rung) {
  return rung == kExactRung ? 0 : std::pow(0.25, kRungBits[rung]);
}

WidthSlots::WidthSlots(const StateShape& shape) : layers_(shape.own_layers().size()) {
  for (const Side side : {Side::kKeys, Side::kValues}) {
    for (std::size_t layer = 0; layer < layers_; ++layer) {
      const std::size_t heads = shape.kv_layers[layer].heads;
      const std::size_t head_size = shape.kv_layers[layer].head_size;
      Slot slot{layer, side, describe(kKvarn2).fits(head_size) ? kKvarnRungs : kBlockRungs};
      if (!describe(slot.types.front()).fits(head_size)) {
        fixed_bytes_ += heads * Tile{kF16, side, head_size}.bytes();
        continue;
      }
      for (std::size_t rung = 0; rung <= kExactRung; ++rung) {
        slot.bytes[rung] = heads * Tile{slot.types[rung], side, head_size}.bytes();
      }
      slots_.push_back(slot);
    }
  }
}

std::vector<LayerTypes> WidthSlots::types(const Rungs& rungs) const {
  std::vector<LayerTypes> layers(std::max<std::size_t>(layers_, 1));
  for (std::size_t index = 0; index < size(); ++index) {
    const Slot& slot = slots_[index];
    LayerTypes& layer = layers[slot.layer];
    (slot.side == Side::kKeys ? layer.keys : layer.values) = slot.types[rungs[index]];
  }
  return layers;
}

std::size_t WidthSlots::bytes(const Rungs& rungs) const {
  std::size_t total = fixed_bytes_;
  for (std::size_t index = 0; index < size(); ++index) {
    total += slots_[index].bytes[rungs[index]];
  }
  return total;
}

std::vector<Rungs> WidthSlots::widen_greedily(Rungs start,
                                              const std::vector<double>& sensitivity) const {
  std::vector<Rungs> chain = {start};
  while (start != uniform(kExactRung)) {
    std::size_t best = 0;
    double best_gain = -1;
    for (std::size_t index = 0; index < size(); ++index) {
      const std::size_t rung = start[index];
      if (rung == kExactRung) {
        continue;
      }
      const std::size_t cost = slots_[index].bytes[rung + 1] - slots_[index].bytes[rung];
      const double gain = sensitivity[index] * (relative_error(rung) - relative_error(rung + 1)) /
                          static_cast<double>(cost);
      if (gain > best_gain) {
        best = index;
        best_gain = gain;
      }
    }
    ++start[best];
    chain.push_back(start);
  }
  return chain;
}

}  // namespace cairn
