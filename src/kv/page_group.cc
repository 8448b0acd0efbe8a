#include "kv/page_group.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace cairn {
namespace {

// The first of the `count` positions that end at `position`.
std::size_t oldest_of(std::size_t count, std::size_t position) {
  return position + 1 - std::min(position + 1, count);
}

// A step's rows and the first one's `reach` are held together, wherever they fall in a page.
std::size_t most_pages(std::size_t reach, std::size_t step_rows) {
  return divide_up(reach + step_rows - 2, kPageTokens) + 1;
}

// One past the last page that has a record.
std::size_t record_end(const PageGroup& group, std::size_t tokens) {
  return group.seals_pages ? tokens / kPageTokens : divide_up(tokens, kPageTokens);
}

}  // namespace

CacheBytes& CacheBytes::operator+=(const CacheBytes& more) {
  keys += more.keys;
  values += more.values;
  sink += more.sink;
  tail += more.tail;
  recurrent += more.recurrent;
  return *this;
}

std::size_t PageGroup::first_visible(std::size_t position) const {
  return window == 0 ? 0 : oldest_of(window, position);
}

std::size_t PageGroup::first_exact(std::size_t page, std::size_t position) const {
  if (has_sink && page == 0) {
    return 0;
  }
  return tail() == 0 ? kPageTokens : page_tokens_before(oldest_of(tail(), position), page);
}

bool PageGroup::writes(PageForm form, std::size_t page, std::size_t length) const {
  const bool is_sink = has_sink && page == 0;
  if (form == PageForm::kExact) {
    return is_sink || tail() > 0;
  }
  return !is_sink && (!seals_pages || length >= (page + 1) * kPageTokens);
}

bool PageGroup::keeps(PageForm form, std::size_t page, std::size_t length) const {
  if (form == PageForm::kExact) {
    return first_exact(page, length) < kPageTokens;
  }
  return page >= first_visible(length) / kPageTokens && writes(form, page, length);
}

CacheBytes PageGroup::components(std::size_t tokens) const {
  if (tokens == 0) {
    return {};
  }
  const std::size_t sink = has_sink ? 1 : 0;
  const std::size_t first_record = std::max(sink, first_visible(tokens) / kPageTokens);
  const std::size_t records = std::max(record_end(*this, tokens), first_record) - first_record;
  const std::size_t first_tail = std::max(sink, oldest_of(tail(), tokens) / kPageTokens);
  const std::size_t tail_pages = tail() == 0 ? 0 : divide_up(tokens, kPageTokens) - first_tail;
  return {records * record_key_bytes, records * (record_bytes - record_key_bytes),
          sink * exact_bytes, tail_pages * exact_bytes};
}

std::size_t PageGroup::peak_bytes(std::size_t tokens, std::size_t step_rows) const {
  if (tokens == 0) {
    return 0;
  }
  const std::size_t sink = has_sink ? 1 : 0;
  std::size_t records = std::max(record_end(*this, tokens), sink) - sink;
  if (window > 0) {
    records = std::min(records, most_pages(window, step_rows));
  }
  const std::size_t tail_pages =
      tail() == 0 ? 0
                  : std::min(most_pages(tail(), step_rows), divide_up(tokens, kPageTokens) - sink);
  return records * record_bytes + (sink + tail_pages) * exact_bytes;
}

}  // namespace cairn
