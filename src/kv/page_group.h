#pragma once

#include <array>
#include <cstddef>
#include <ranges>
#include <vector>

#include "kv/cache_type.h"
#include "kv/tile.h"

namespace cairn {

// Records are in the cache types; exact pages are in the tail type, and exist only for the sink
// and the tail.
enum class PageForm { kRecord, kExact };

// Names one of a sequence's page lists. A page holds kPageTokens tokens of one group's layers.
struct PageKind {
  std::size_t group = 0;
  PageForm form = PageForm::kRecord;

  bool is_exact() const { return form == PageForm::kExact; }
  std::size_t index() const { return 2 * group + (is_exact() ? 1 : 0); }
  static PageKind at(std::size_t index) {
    return {index / 2, index % 2 == 0 ? PageForm::kRecord : PageForm::kExact};
  }
  // The first `count` kinds, in order of index.
  static auto first(std::size_t count) {
    return std::views::iota(std::size_t{0}, count) | std::views::transform(&PageKind::at);
  }
};

// What one sequence holds, by component.
struct CacheBytes {
  std::size_t keys = 0;    // In records.
  std::size_t values = 0;  // In records.
  std::size_t sink = 0;
  std::size_t tail = 0;
  std::size_t recurrent = 0;

  std::size_t total() const { return keys + values + sink + tail + recurrent; }
  CacheBytes& operator+=(const CacheBytes& more);
};

// The attention layers that have one window and one owner, and so share pages. CacheLayout fills
// it in. It is the only home of the visibility rule: a query at position p sees key k if
// p - k < window, reads it exact if p - k < tail or k is in the sink, and else from its record.
struct PageGroup {
  std::size_t index = 0;
  std::size_t window = 0;                // 0: none.
  bool drafts = false;                   // Its layers are a drafter's.
  std::vector<std::size_t> layers = {};  // Into StateShape::kv_layers, ascending.
  // Into StateShape::index_layers. A group of these has no other layers, and only plain records.
  std::vector<std::size_t> index_layers = {};

  std::size_t requested_tail = 0;
  // After rounding and capping. It is 0 when no layer's type is quantised.
  std::size_t effective_tail = 0;
  CacheType tail_type = CacheType::kF16;
  // The tail covers the window or the context, so the records are plain pages of the tail type.
  bool is_plain = false;
  bool has_sink = false;
  // With KVarN a record is written when its page fills, and else row by row.
  bool seals_pages = false;

  std::size_t record_bytes = 0;
  std::size_t record_key_bytes = 0;
  std::size_t exact_bytes = 0;  // 0 if it has no exact pages.

  PageKind records() const { return {index, PageForm::kRecord}; }
  PageKind exact() const { return {index, PageForm::kExact}; }
  std::array<PageKind, 2> kinds() const { return {records(), exact()}; }
  // As the visibility rule takes it.
  std::size_t tail() const { return is_plain ? 0 : effective_tail; }

  // The position of the oldest key that a query at `position` sees.
  std::size_t first_visible(std::size_t position) const;
  // The first token of `page` that it would read exact; kPageTokens for none.
  std::size_t first_exact(std::size_t page, std::size_t position) const;
  // Whether a step that ends at `length` writes this page, which holds one of its tokens.
  bool writes(PageForm form, std::size_t page, std::size_t length) const;
  // Whether a sequence of `length` tokens still needs it.
  bool keeps(PageForm form, std::size_t page, std::size_t length) const;

  // Its parts of CacheLayout::components and CacheLayout::peak_bytes.
  CacheBytes components(std::size_t tokens) const;
  std::size_t peak_bytes(std::size_t tokens, std::size_t step_rows) const;
};

}  // namespace cairn
