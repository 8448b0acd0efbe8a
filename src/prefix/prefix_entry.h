#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "kv/sequence_state.h"
#include "prefix/state_role.h"
#include "prefix/token_tree.h"

namespace cairn {

// One request, as the cache remembers it. A request continues the conversation of the last one
// whose whole last message it contains.
struct Turn {
  std::uint64_t conversation = 0;
  std::size_t prompt_tokens = 0;
  std::vector<PrefixEntry*> entries;  // Those whose `turn` it is.
};

// A place in the tree that matters. Without a state it is only remembered: it shows where later
// requests leave earlier ones, and why they miss.
struct PrefixEntry {
  TokenTree::Node* node = nullptr;
  std::list<PrefixEntry>::iterator place;  // In the Retention that owns it.

  SequenceState state;
  StateRole role = StateRole::kCheckpoint;
  std::uint64_t last_used = 0;  // By Retention's clock.
  double rent = 0;              // In tokens, since it was last used.
  double idle_rent = 0;         // In tokens a byte, since a request last passed through it.

  bool evicted = false;   // It has held a state.
  bool stored = false;    // Its state has been given to the store since it was last used.
  bool promoted = false;  // It is a boundary by reuse, not by a hint.
  bool dead_end = false;  // Its conversation went on along another branch.

  // Null when it serves more than one conversation, so that none of them retires it.
  std::shared_ptr<Turn> turn;
  bool ends_turn = false;
  std::uint64_t last_borrower = 0;  // The last conversation to reuse it, other than its own.

  bool has_state() const { return state.length() > 0; }
  // How many more tokens a request would have to read without its state.
  std::size_t worth() const {
    const TokenTree::Node* above = node->parent;
    while (above->parent != nullptr && above->holder != above) {
      above = above->parent;
    }
    return dead_end ? 0 : node->length - above->length;
  }
};

}  // namespace cairn
