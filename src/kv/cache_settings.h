#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "kv/cache_type.h"

namespace cairn {

struct LayerTypes {
  CacheType keys = CacheType::kF16;
  CacheType values = CacheType::kF16;

  bool operator==(const LayerTypes&) const = default;
};

// Both write the same record format.
enum class KvarnEncoder {
  kRefit,
  kPublished,  // The baseline for comparisons; it is not vectorised.
};

// How a user asks for the cache to be stored. CacheLayout works out what that comes to.
struct CacheSettings {
  // One entry for all the model's own attention layers, or one for each. Families may be mixed.
  std::vector<LayerTypes> layers = {{}};
  // How many of its newest keys each query reads exact.
  std::size_t tail_tokens = 0;
  // F16 or BF16. Unset: F16 with KVarN, else BF16.
  std::optional<CacheType> tail_type = {};
  // Keep the first page exact. KVarN always does.
  bool sink = false;
  KvarnEncoder encoder = KvarnEncoder::kRefit;
  // For layers with a window. Unset: as above.
  std::optional<LayerTypes> window_types = {};
  std::optional<std::size_t> window_tail_tokens = {};
  // For a drafter's layers, which have the least tail that their types allow.
  LayerTypes draft_types = {};

  bool operator==(const CacheSettings&) const = default;
};

}  // namespace cairn
