#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"
#include "kv/page_pool.h"

namespace cairn {

// Everything that a model remembers about one token sequence. Only a Step advances it.
//
// Copying is the fork: both copies share every page, and the first to advance copies the open
// page and the recurrent state. A copy that is kept and never advanced is a checkpoint, which any
// thread may read.
class SequenceState {
 public:
  // A state of `tokens` for a loader to fill. It shares the full pages that `relative` holds of
  // the same tokens; the rest of its memory is fresh and unspecified. Throws kOutOfMemory.
  static SequenceState allocate(PagePool& pool, std::span<const Token> tokens,
                                const SequenceState& relative);

  std::size_t length() const { return tokens_.size(); }
  std::span<const Token> tokens() const { return tokens_; }
  // One for every kPageTokens tokens, null where the layout keeps none. What the last one holds
  // beyond length() is unspecified.
  std::span<const PageRef> pages(PageKind kind) const {
    return kind.index() < pages_.size() ? pages_[kind.index()] : std::span<const PageRef>();
  }
  // Those of its layout, or none before it has met one.
  auto kinds() const { return PageKind::first(pages_.size()); }
  // Null before the first token, and in models without recurrent layers.
  const PageRef& recurrent() const { return recurrent_; }
  // The memory that it holds, shared or not.
  std::size_t bytes() const;
  // The same for states that share their first page, and null until that is full. It is null
  // too once the page has left the window, if every layer has one.
  const Buffer* ancestry() const;
  // The memory of the full records that both hold, which neither will copy or drop.
  std::size_t record_bytes_shared_with(const CacheLayout& layout, const SequenceState& other) const;

  // Whether it still holds the state after its first `length` tokens. A recurrent state cannot be
  // wound back, and a tail or a window only as far as its pages reach.
  bool holds_prefix(const CacheLayout& layout, std::size_t length) const;
  // That state, sharing this one's pages. Needs holds_prefix.
  SequenceState prefix(const CacheLayout& layout, std::size_t length) const;

 private:
  friend class Step;

  std::vector<Token> tokens_;
  std::vector<std::vector<PageRef>> pages_;  // By PageKind::index.
  PageRef recurrent_;
};

}  // namespace cairn
