#pragma once

#include <cstddef>
#include <span>

#include "cpu/workspace.h"
#include "gpu/part.h"

namespace cairn::gpu {

// One layer's keys and values for each row of a part, as a device computed them.
struct NewRows {
  std::size_t kv_layer;
  const float* keys;
  const float* values;
};

// Appends them to the host's pages with the CPU's codecs, and seals the pages that they fill.
void write_pages(const Part& part, std::span<const NewRows> layers, const CacheLayout& layout,
                 const Workspace& workspace, const ThreadScratch& seal_scratch);

}  // namespace cairn::gpu
