#pragma once

#include <cstddef>
#include <memory>

#include "draft/drafter.h"
#include "kv/cache_settings.h"
#include "program/backend.h"

namespace cairn {

struct SimpleDraftOptions {
  std::size_t most_tokens = 3;
  double least_probability = 0;  // A draft ends before a token that is less likely.
  std::size_t target_vocabulary = 0;
  std::size_t step_rows = 512;
  CacheSettings cache = {};
  std::size_t cache_bytes = PagePool::kUnlimited;  // For running requests and kept states.
  std::size_t kept_bytes = PagePool::kUnlimited;   // For states kept between requests.
};

// draft-simple: the greedy tokens of a separate, smaller model, which `model` runs and must outlive
// it. It reads a sequence only when asked about it, and one that finds no memory gets no draft.
std::unique_ptr<Drafter> make_simple_drafter(Backend& model, const SimpleDraftOptions& options);

}  // namespace cairn
