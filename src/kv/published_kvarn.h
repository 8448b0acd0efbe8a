#pragma once

#include <cstddef>

#include "kv/tile.h"

namespace cairn {

// KVarN's encoder as published: it evens out the deviations of rows and columns by turns, then
// rounds each row between its extremes. It fills one part of `record` from a full `exact` tile.
void encode_published_kvarn(const Tile& exact, const Tile& record, std::size_t part);

}  // namespace cairn
