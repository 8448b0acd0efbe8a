#include "quality/widths.h"

#include <algorithm>
#include <cmath>

namespace cairn {
namespace {

using enum CacheType;

constexpr std::array kKvarnRungs = {kKvarn2, kKvarn3, kKvarn4, kKvarn5, kKvarn6, kKvarn8, kF16};
constexpr std::array kBlockRungs = {kQ20, kQ30, kQ40, kQ50, kQ60, kQ80, kF16};

const auto& rungs_for(const KvShape& layer) {
  return describe(kKvarn2).fits(layer.head_size) ? kKvarnRungs : kBlockRungs;
}

// Whether queries would read any of the layer's keys from records, were it compressed.
bool can_compress(const KvShape& layer, CacheSettings settings) {
  const CacheType narrowest = rungs_for(layer).front();
  if (!describe(narrowest).fits(layer.head_size)) {
    return false;
  }
  settings.layers = {{narrowest, narrowest}};
  settings.window_types.reset();
  return !CacheLayout({{layer}, {}}, settings).group_of(0).is_plain;
}

std::size_t page_share(const KvShape& layer, Side side, CacheType type, std::size_t context) {
  const std::size_t bytes = layer.heads * Tile{type, side, layer.head_size}.bytes();
  const bool slides = layer.window > 0 && layer.window < context;
  return slides && context != CacheLayout::kAnyContext ? bytes * layer.window / context : bytes;
}

}  // namespace

double relative_error(std::size_t rung) {
  return rung == kExactRung ? 0 : std::pow(0.25, kRungBits[rung]);
}

WidthSlots::WidthSlots(const StateShape& shape, const PlanScope& scope)
    : layers_(shape.own_layers().size()) {
  for (const Side side : {Side::kKeys, Side::kValues}) {
    for (std::size_t layer = 0; layer < layers_; ++layer) {
      const KvShape& kv = shape.kv_layers[layer];
      if (!can_compress(kv, scope.settings)) {
        fixed_bytes_ += page_share(kv, side, kF16, scope.context);
        continue;
      }
      Slot slot{layer, side, rungs_for(kv)};
      for (std::size_t rung = 0; rung <= kExactRung; ++rung) {
        slot.bytes[rung] = page_share(kv, side, slot.types[rung], scope.context);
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
