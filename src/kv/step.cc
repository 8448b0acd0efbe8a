#include "kv/step.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/make_room.h"

namespace cairn {
namespace {

// Whether it may be written. The last other holder may have been reading it on another thread.
bool is_unshared(const PageRef& memory) {
  const bool alone = memory.use_count() == 1;
  // Dropping a reference orders this thread after the others that did. A fence would too, but
  // ThreadSanitizer does not see fences.
  PageRef(memory).reset();
  return alone;
}

std::size_t output_count(Logits logits, std::size_t rows) {
  return logits == Logits::kAll ? rows : (logits == Logits::kLast ? 1 : 0);
}

}  // namespace

Step::Stretch Step::Span::replay() const {
  if (accepted == 0 || stretches.empty()) {
    return {};
  }
  const Stretch& drafted = stretches.back();
  return {drafted.first_row, accepted, drafted.before, drafted.before};
}

const PageRef& Step::Span::page_ref(PageKind kind, std::size_t index) const {
  static const PageRef kNone;
  const std::vector<PageRef>& open = open_pages[kind.index()];
  const std::size_t first_open = first_position / kPageTokens;
  if (index >= first_open && !open.empty()) {
    return open[index - first_open];
  }
  const auto held = state->pages(kind);
  return index < held.size() ? held[index] : kNone;
}

std::byte* Step::Span::page(PageKind kind, std::size_t index) const {
  const PageRef& found = page_ref(kind, index);
  return found ? found->data() : nullptr;
}

std::size_t Step::add(SequenceState& state, std::span<const Token> tokens, Logits logits) {
  return extend(state, tokens, output_count(logits, tokens.size()), 0);
}

std::size_t Step::add_drafts(SequenceState& state, std::span<const Token> tokens,
                             std::span<const Token> drafts) {
  ensure(!tokens.empty(), "drafts follow a certain token");
  std::vector<Token> all(tokens.begin(), tokens.end());
  all.insert(all.end(), drafts.begin(), drafts.end());
  return extend(state, all, 1 + drafts.size(), drafts.size());
}

void Step::accept(const SequenceState& state, std::size_t drafts) {
  Span& span = span_of(state);
  ensure(drafts <= span.drafts, "only drafts are accepted");
  span.accepted = drafts;
}

std::size_t Step::draft_rows() const {
  std::size_t rows = 0;
  for (const Span& span : spans_) {
    rows += span.drafts;
  }
  return rows;
}

const Step::Span& Step::span_at(std::size_t row) const {
  return *(std::ranges::upper_bound(spans_, row, {}, &Span::first_row) - 1);
}

Step::Span& Step::span_of(const SequenceState& state) {
  const auto span = std::ranges::find(spans_, &state, &Span::state);
  ensure(span != spans_.end(), "the sequence is in the step");
  return *span;
}

std::size_t Step::extend(SequenceState& state, std::span<const Token> tokens, std::size_t outputs,
                         std::size_t drafts) {
  // So that commit() cannot throw.
  const std::size_t length = state.length() + tokens.size();
  make_room(state.tokens_, length);
  state.pages_.resize(layout().kinds().size());
  for (std::vector<PageRef>& pages : state.pages_) {
    make_room(pages, divide_up(length, kPageTokens));
  }
  Span span;
  span.state = span.successor = &state;
  span.drafts = drafts;
  const std::size_t first_output = add_span(std::move(span), tokens, outputs);
  wants_all_logits_ = wants_all_logits_ || outputs > 0;
  return first_output;
}

std::size_t Step::add_side(const SequenceState& state, std::span<const Token> tokens,
                           std::span<const float> features, Logits logits) {
  Span span;
  span.state = &state;
  span.is_side = true;
  span.features = features;
  wants_all_logits_ = true;
  return add_span(std::move(span), tokens, output_count(logits, tokens.size()));
}

std::size_t Step::add_branch(const SequenceState& state, std::span<const Token> tokens,
                             std::span<const Token> wanted) {
  make_room(wanted_logits_, wanted_logits_.size() + wanted.size());
  Span span;
  span.state = &state;
  const std::size_t output = add_span(std::move(span), tokens, 1);
  wanted_logits_.insert(wanted_logits_.end(), wanted.begin(), wanted.end());
  wants_all_logits_ = wants_all_logits_ || wanted.empty();
  return output;
}

std::size_t Step::add_span(Span span, std::span<const Token> tokens, std::size_t outputs) {
  ensure(!tokens.empty(), "a span has tokens");
  ensure(std::ranges::find(spans_, span.state, &Span::state) == spans_.end(),
         "a sequence joins a step once");
  span.first_row = tokens_.size();
  span.rows = tokens.size();
  span.first_position = span.state->length();
  span.open_pages.resize(layout().kinds().size());
  for (const PageKind kind : layout().kinds()) {
    if (!span.is_side || layout().groups()[kind.group].drafts) {
      reserve_pages(kind, span);
    }
  }
  reserve_recurrent(span);

  // Whatever can throw comes before the first change.
  make_room(tokens_, tokens_.size() + tokens.size());
  make_room(output_rows_, output_rows_.size() + tokens.size());
  spans_.push_back(std::move(span));

  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  const std::size_t first_output = output_rows_.size();
  for (std::size_t row = tokens_.size() - outputs; row < tokens_.size(); ++row) {
    output_rows_.push_back(row);
  }
  return first_output;
}

SequenceState Step::checkpoint(const SequenceState& state, std::size_t length) {
  Span* const span = &span_of(state);
  ensure(span->successor != nullptr && span->drafts == 0 && length > span->first_position &&
             length <= span->first_position + span->rows,
         "a checkpoint lies within its sequence's rows");
  const std::size_t rows = length - span->first_position;
  const auto added = tokens().subspan(span->first_row, rows);
  SequenceState saved;
  saved.tokens_.reserve(length);
  saved.tokens_.assign(state.tokens_.begin(), state.tokens_.end());
  saved.tokens_.insert(saved.tokens_.end(), added.begin(), added.end());
  for (const PageKind kind : layout().kinds()) {
    std::vector<PageRef>& kept = saved.pages_.emplace_back();
    for (std::size_t page = 0; page * kPageTokens < length; ++page) {
      kept.push_back(layout().keeps(kind, page, length) ? span->page_ref(kind, page) : nullptr);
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
  const auto held = span.state->pages(kind);
  const std::size_t length = span.first_position + span.rows;
  for (std::size_t page = span.first_position / kPageTokens; page * kPageTokens < length; ++page) {
    PageRef& open = span.open_pages[kind.index()].emplace_back();
    if (!layout().groups()[kind.group].writes(kind.form, page, length)) {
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
  const std::size_t certain = span.rows - span.drafts;
  span.stretches.push_back({span.first_row, certain, current ? current : after, after});
  if (span.drafts > 0) {
    span.stretches.push_back({span.first_row + certain, span.drafts, after, nullptr});
  }
}

void Step::commit_pages(PageKind kind, Span& span) const noexcept {
  std::vector<PageRef>& pages = span.successor->pages_[kind.index()];
  pages.resize(span.first_position / kPageTokens);
  std::ranges::move(span.open_pages[kind.index()], std::back_inserter(pages));
  // This also discards a record that rejected drafts had filled. Its exact rows are still there.
  const std::size_t length = span.first_position + span.kept_rows();
  pages.resize(divide_up(length, kPageTokens));
  for (std::size_t page = 0; page < pages.size(); ++page) {
    if (pages[page] && !layout().keeps(kind, page, length)) {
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
    const auto added = tokens().subspan(span.first_row, span.kept_rows());
    state.tokens_.insert(state.tokens_.end(), added.begin(), added.end());
    for (const PageKind kind : layout().kinds()) {
      commit_pages(kind, span);
    }
    if (!span.stretches.empty()) {
      Stretch& last = span.stretches.back();
      state.recurrent_ = std::move(span.drafts > 0 ? last.before : last.after);
    }
  }
  spans_.clear();
  tokens_.clear();
  output_rows_.clear();
  wanted_logits_.clear();
  wants_all_logits_ = false;
}

}  // namespace cairn
