#include "kv/sequence_state.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"

namespace cairn {

SequenceState SequenceState::allocate(PagePool& pool, std::span<const Token> tokens,
                                      const SequenceState& relative) {
  const CacheLayout& layout = pool.layout();
  const std::size_t common_pages = common_length(tokens, relative.tokens()) / kPageTokens;
  SequenceState state;
  state.tokens_.assign(tokens.begin(), tokens.end());
  for (const PageKind kind : kPageKinds) {
    std::vector<PageRef>& pages = state.pages_[CacheLayout::index_of(kind)];
    pages.resize(divide_up(tokens.size(), kPageTokens));
    for (std::size_t page = 0; page < pages.size(); ++page) {
      if (layout.keeps(kind, page, tokens.size())) {
        const bool shared = page < common_pages && relative.pages(kind)[page];
        pages[page] = shared ? relative.pages(kind)[page] : pool.take_page(kind);
      }
    }
  }
  if (layout.recurrent_bytes() > 0 && !tokens.empty()) {
    state.recurrent_ = pool.take_recurrent();
  }
  return state;
}

std::size_t SequenceState::bytes() const {
  std::size_t total = recurrent_ ? recurrent_->size() : 0;
  for (const std::vector<PageRef>& pages : pages_) {
    for (const PageRef& page : pages) {
      total += page ? page->size() : 0;
    }
  }
  return total;
}

const Buffer* SequenceState::ancestry() const {
  if (length() < kPageTokens) {
    return nullptr;
  }
  const PageRef& record = pages(PageKind::kRecord).front();
  return (record ? record : pages(PageKind::kExact).front()).get();
}

std::size_t SequenceState::record_bytes_shared_with(const SequenceState& other) const {
  const auto mine = pages(PageKind::kRecord);
  const auto theirs = other.pages(PageKind::kRecord);
  // States that share a full page share all those before it.
  const auto full =
      std::views::iota(std::size_t{0}, std::min(length(), other.length()) / kPageTokens);
  const auto end = std::ranges::partition_point(
      full, [&](std::size_t page) { return mine[page] == theirs[page]; });
  const auto shared = static_cast<std::size_t>(end - full.begin());
  if (shared == 0 || !mine[shared - 1]) {
    return 0;
  }
  // A sink has no record.
  return (mine[0] ? shared : shared - 1) * mine[shared - 1]->size();
}

bool SequenceState::holds_prefix(const CacheLayout& layout, std::size_t length) const {
  if (length == 0 || length == this->length()) {
    return true;
  }
  if (recurrent_ || length > this->length()) {
    return false;
  }
  const auto exact = pages(PageKind::kExact);
  for (std::size_t page = 0; page * kPageTokens < length; ++page) {
    if (!exact[page] && layout.keeps(PageKind::kExact, page, length)) {
      return false;
    }
  }
  return true;
}

SequenceState SequenceState::prefix(const CacheLayout& layout, std::size_t length) const {
  ensure(holds_prefix(layout, length), "a state is cut only where it holds the prefix");
  SequenceState state;
  state.tokens_.assign(tokens_.begin(), tokens_.begin() + static_cast<std::ptrdiff_t>(length));
  for (const PageKind kind : kPageKinds) {
    for (std::size_t page = 0; page * kPageTokens < length; ++page) {
      state.pages_[CacheLayout::index_of(kind)].push_back(
          layout.keeps(kind, page, length) ? pages(kind)[page] : nullptr);
    }
  }
  state.recurrent_ = length > 0 ? recurrent_ : nullptr;
  return state;
}

}  // namespace cairn
