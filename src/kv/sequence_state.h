#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"
#include "kv/page_pool.h"

namespace cairn {

// Everything that a model remembers about one token sequence. Only a Step advances it.
//
// Copying is the fork: both copies share every page, and the first to advance copies the open
// page and the recurrent state. A copy that is kept and never advanced is a checkpoint.
class SequenceState {
 public:
  std::size_t length() const { return tokens_.size(); }
  std::span<const Token> tokens() const { return tokens_; }
  // The memory that it holds, shared or not.
  std::size_t bytes() const;

 private:
  friend class Step;

  std::vector<Token> tokens_;
  std::array<std::vector<PageRef>, 2> pages_;  // By PageKind; null where the layout keeps none.
  PageRef recurrent_;  // Null before the first token, and in models without recurrent layers.
};

}  // namespace cairn
