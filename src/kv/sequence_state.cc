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
  for (const PageKind kind : layout.kinds()) {
    std::vector<PageRef>& pages = state.pages_.emplace_back();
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
  const PageRef& record = pages({0, PageForm::kRecord}).front();
  return (record ? record : pages({0, PageForm::kExact}).front()).get();
}

std::size_t SequenceState::record_bytes_shared_with(const CacheLayout& layout,
                                                    const SequenceState& other) const {
  const auto full =
      std::views::iota(std::size_t{0}, std::min(length(), other.length()) / kPageTokens);
  std::size_t bytes = 0;
  for (const PageGroup& group : layout.groups()) {
    if (group.window > 0) {
      continue;
    }
    const auto mine = pages(group.records());
    const auto theirs = other.pages(group.records());
    // States that share a full page share all those before it.
    const auto end = std::ranges::partition_point(
        full, [&](std::size_t page) { return mine[page] == theirs[page]; });
    const auto shared = static_cast<std::size_t>(end - full.begin());
    // A sink has no record.
    bytes += (shared > 0 && group.has_sink ? shared - 1 : shared) * group.record_bytes;
  }
  return bytes;
}

bool SequenceState::holds_prefix(const CacheLayout& layout, std::size_t length) const {
  if (length == 0 || length == this->length()) {
    return true;
  }
  if (recurrent_ || length > this->length()) {
    return false;
  }
  for (const PageKind kind : kinds()) {
    const auto held = pages(kind);
    for (std::size_t page = 0; page * kPageTokens < length; ++page) {
      if (!held[page] && layout.keeps(kind, page, length)) {
        return false;
      }
    }
  }
  return true;
}

SequenceState SequenceState::prefix(const CacheLayout& layout, std::size_t length) const {
  ensure(holds_prefix(layout, length), "a state is cut only where it holds the prefix");
  SequenceState state;
  state.tokens_.assign(tokens_.begin(), tokens_.begin() + static_cast<std::ptrdiff_t>(length));
  for (const PageKind kind : kinds()) {
    std::vector<PageRef>& kept = state.pages_.emplace_back();
    for (std::size_t page = 0; page * kPageTokens < length; ++page) {
      kept.push_back(layout.keeps(kind, page, length) ? pages(kind)[page] : nullptr);
    }
  }
  state.recurrent_ = length > 0 ? recurrent_ : nullptr;
  return state;
}

}  // namespace cairn
