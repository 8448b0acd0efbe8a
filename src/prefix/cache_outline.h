#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "prefix/state_role.h"
#include "prefix/token_tree.h"

namespace cairn {

// A saved state, or a place without one where the paths to several part.
struct OutlineNode {
  std::optional<std::size_t> parent;  // An earlier node's index.
  std::size_t length = 0;             // In tokens.
  std::optional<StateRole> role;      // Unset without a state, and then both sizes are 0.
  std::size_t bytes = 0;              // What the state holds, shared or not.
  std::size_t added_bytes = 0;        // What no earlier node holds too.
};

// The shape of the cache, for people to look at. It has no tokens and no salts.
struct CacheOutline {
  std::vector<OutlineNode> nodes;  // Depth first.
  std::size_t omitted_states = 0;
};

// Lists the `most_states` that were used last.
CacheOutline outline_cache(const TokenTree& tree, std::size_t most_states);

}  // namespace cairn
