#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "kv/cache_layout.h"

namespace cairn {

// A slot is the keys or the values of one layer. Each stands on a rung: an index into kRungBits.
inline constexpr std::array<std::size_t, 7> kRungBits = {2, 3, 4, 5, 6, 8, 16};
inline constexpr std::size_t kExactRung = kRungBits.size() - 1;
using Rungs = std::vector<std::size_t>;

// A rung's share of the error at 0 bits: a quarter for each bit, and none in F16.
double relative_error(std::size_t rung);

// What a plan is made for, beside its types.
struct PlanScope {
  CacheSettings settings = {};  // Only the tails count.
  std::size_t context = CacheLayout::kAnyContext;
};

// The slots of a model that can be compressed: all keys in layer order, then all values. They use
// KVarN where the head size allows, and else block types. A drafter's layers have none, nor do
// those whose tail covers their window.
class WidthSlots {
 public:
  explicit WidthSlots(const StateShape& shape, const PlanScope& scope = {});

  std::size_t size() const { return slots_.size(); }
  Rungs uniform(std::size_t rung) const { return Rungs(size(), rung); }
  std::vector<LayerTypes> types(const Rungs& rungs) const;
  // Of one page of records. A window layer counts by the share of the context that it holds.
  std::size_t bytes(const Rungs& rungs) const;

  // `start`, then each setting that raises one slot by a rung where that removes the most error for
  // each byte, ending with all in F16. A slot's error is its sensitivity times relative_error().
  std::vector<Rungs> widen_greedily(Rungs start, const std::vector<double>& sensitivity) const;

 private:
  struct Slot {
    std::size_t layer = 0;
    Side side = Side::kKeys;
    std::array<CacheType, kRungBits.size()> types = {};
    std::array<std::size_t, kRungBits.size()> bytes = {};
  };

  std::size_t layers_;
  std::size_t fixed_bytes_ = 0;
  std::vector<Slot> slots_;
};

}  // namespace cairn
