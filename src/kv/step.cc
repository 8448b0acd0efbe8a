#include "kv/step.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

// Like reserve, but doubling, so that growing a token at a time stays linear.
template <class T>
void make_room(std::vector<T>& list, std::size_t size) {
  if (size > list.capacity()) {
    list.reserve(std::max(size, 2 * list.capacity()));
  }
}

// Whether it may be written. The last other holder may have been reading it on another thread.
bool is_unshared(const PageRef& memory) {
  const bool alone = memory.use_count() == 1;
  std::atomic_thread_fence(std::memory_order_acquire);
  return alone;
}

}  // namespace

const PageRef& Step::Span::page_ref(PageKind kind, std::size_t index) const {
  const std::size_t list = CacheLayout::index_of(kind);
  const std::size_t first_open = first_position / kPageTokens;
  return index < first_open ? state->pages_[list][index] : open_pages[list][index - first_open];
}

std::byte* Step::Span::page(PageKind kind, std::size_t index) const {
  const PageRef& found = page_ref(kind, index);
  return found ? found->data() : nullptr;
}

std::size_t Step::add(SequenceState& state, std::span<const Token> tokens, Logits logits) {
  // So that commit() cannot throw.
  const std::size_t length = state.length() + tokens.size();
  make_room(state.tokens_, length);
  for (std::vector<PageRef>& pages : state.pages_) {
    make_room(pages, divide_up(length, kPageTokens));
  }
  Span span;
  span.state = span.successor = &state;
  const std::size_t first_output = add_span(std::move(span), tokens, logits);
  wants_all_logits_ = wants_all_logits_ || logits != Logits::kNone;
  return first_output;
}

std::size_t Step::add_branch(const SequenceState& state, std::span<const Token> tokens,
                             std::span<const Token> wanted) {
  make_room(wanted_logits_, wanted_logits_.size() + wanted.size());
  Span span;
  span.state = &state;
  const std::size_t output = add_span(std::move(span), tokens, Logits::kLast);
  wanted_logits_.insert(wanted_logits_.end(), wanted.begin(), wanted.end());
  wants_all_logits_ = wants_all_logits_ || wanted.empty();
  return output;
}

std::size_t Step::add_span(Span span, std::span<const Token> tokens, Logits logits) {
  ensure(!tokens.empty(), "a span has tokens");
  ensure(std::ranges::find(spans_, span.state, &Span::state) == spans_.end(),
         "a sequence joins a step once");
  span.first_row = tokens_.size();
  span.rows = tokens.size();
  span.first_position = span.state->length();
  for (const PageKind kind : kPageKinds) {
    reserve_pages(kind, span);
  }
  reserve_recurrent(span);

  // Whatever can throw comes before the first change.
  make_room(tokens_, tokens_.size() + tokens.size());
  make_room(output_rows_, output_rows_.size() + tokens.size());
  spans_.push_back(std::move(span));

  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  const std::size_t first_output = output_rows_.size();
  const std::size_t outputs = logits == Logits::kAll    ? tokens.size()
                              : logits == Logits::kLast ? 1
                                                        : 0;
  for (std::size_t row = tokens_.size() - outputs; row < tokens_.size(); ++row) {
    output_rows_.push_back(row);
  }
  return first_output;
}

SequenceState Step::checkpoint(const SequenceState& state, std::size_t length) {
  const auto span = std::ranges::find(spans_, &state, &Span::state);
  ensure(span != spans_.end() && span->successor != nullptr && length > span->first_position &&
             length <= span->first_position + span->rows,
         "a checkpoint lies within its sequence's rows");
  const std::size_t rows = length - span->first_position;
  const auto added = tokens().subspan(span->first_row, rows);
  SequenceState saved;
  saved.tokens_.reserve(length);
  saved.tokens_.assign(state.tokens_.begin(), state.tokens_.end());
  saved.tokens_.insert(saved.tokens_.end(), added.begin(), added.end());
  for (const PageKind kind : kPageKinds) {
    for (std::size_t page = 0; page * kPageTokens < length; ++page) {
      saved.pages_[CacheLayout::index_of(kind)].push_back(
          layout().keeps(kind, page, length) ? span->page_ref(kind, page) : nullptr);
    }
  }
  if (!span->stretches.empty()) {
    saved.recurrent_ = end_stretch_at(span->stretches, span->first_row + rows);
  }
  return saved;
}

PageRef Step::end_stretch_at(std::vector<Stretch>& stretches, std::size_t row) {
  const Stretch last = stretches.back();
  ensure(row > last.first_row, "checkpoints ascend");
  if (row == last.first_row + last.rows) {
    return last.after;
  }
  PageRef between = pool_->take_recurrent();
  stretches.insert(stretches.end() - 1,
                   {last.first_row, row - last.first_row, last.before, between});
  stretches.back() = {row, last.first_row + last.rows - row, between, last.after};
  return between;
}

void Step::reserve_pages(PageKind kind, Span& span) {
  const std::vector<PageRef>& held = span.state->pages_[CacheLayout::index_of(kind)];
  const std::size_t length = span.first_position + span.rows;
  for (std::size_t page = span.first_position / kPageTokens; page * kPageTokens < length; ++page) {
    PageRef& open = span.open_pages[CacheLayout::index_of(kind)].emplace_back();
    if (!layout().writes(kind, page, length)) {
      continue;
    }
    const bool begun = page < held.size() && held[page];
    open = begun && is_unshared(held[page]) ? held[page] : pool_->take_page(kind);
    if (begun && open != held[page]) {
      layout().copy_tokens(kind, held[page]->data(), open->data(),
                           span.first_position % kPageTokens);
    }
  }
}

void Step::reserve_recurrent(Span& span) {
  if (layout().recurrent_bytes() == 0) {
    return;
  }
  const PageRef& current = span.state->recurrent_;
  if (current && span.successor == nullptr) {
    span.stretches.push_back({span.first_row, span.rows, current, nullptr});
    return;
  }
  const PageRef after = is_unshared(current) ? current : pool_->take_recurrent();
  if (!current) {
    std::memset(after->data(), 0, layout().recurrent_bytes());
  }
  span.stretches.push_back({span.first_row, span.rows, current ? current : after, after});
}

void Step::commit_pages(PageKind kind, Span& span) const noexcept {
  std::vector<PageRef>& pages = span.successor->pages_[CacheLayout::index_of(kind)];
  pages.resize(span.first_position / kPageTokens);
  std::ranges::move(span.open_pages[CacheLayout::index_of(kind)], std::back_inserter(pages));
  for (std::size_t page = 0; page < pages.size(); ++page) {
    if (pages[page] && !layout().keeps(kind, page, span.first_position + span.rows)) {
      pages[page].reset();
    }
  }
}

void Step::commit() noexcept {
  for (Span& span : spans_) {
    if (span.successor == nullptr) {
      continue;
    }
    SequenceState& state = *span.successor;
    const auto added = tokens().subspan(span.first_row, span.rows);
    state.tokens_.insert(state.tokens_.end(), added.begin(), added.end());
    for (const PageKind kind : kPageKinds) {
      commit_pages(kind, span);
    }
    if (!span.stretches.empty()) {
      state.recurrent_ = std::move(span.stretches.back().after);
    }
  }
  spans_.clear();
  tokens_.clear();
  output_rows_.clear();
  wanted_logits_.clear();
  wants_all_logits_ = false;
}

}  // namespace cairn
