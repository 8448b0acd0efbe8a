#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"
#include "kv/page_pool.h"
#include "kv/sequence_state.h"

namespace cairn {

// Which of the appended tokens need logits.
enum class Logits { kNone, kLast, kAll };

// A ragged batch: some new tokens for each of several sequences, one row a token.
//
// Its storage is reserved as sequences are added, so running it cannot run out of cache. A step
// that is destroyed before it runs changes nothing. Its sequences must stay in place, and be
// neither copied nor changed, from add() until the step has run or is destroyed.
class Step {
 public:
  // Rows that take one recurrent state to another, which may be the same buffer.
  struct Stretch {
    std::size_t first_row = 0;
    std::size_t rows = 0;
    PageRef before;
    PageRef after;  // Null in a branch and for drafts, which need no state afterwards.
  };

  // One sequence's part of the step.
  struct Span {
    const SequenceState* state = nullptr;
    SequenceState* successor = nullptr;  // The same state, or null in a branch.
    std::size_t first_row = 0;
    std::size_t rows = 0;
    std::size_t first_position = 0;
    // By PageKind::index, the pages from the one that holds first_position on. This step writes
    // them. A side has none in the model's own groups, and only reads those.
    std::vector<std::vector<PageRef>> open_pages;
    // Its rows, cut at its checkpoints, to run in order. Empty without recurrent layers.
    std::vector<Stretch> stretches;
    std::size_t drafts = 0;    // Its last rows, which are a stretch of their own.
    std::size_t accepted = 0;  // Of those.
    bool is_side = false;
    std::span<const float> features;  // See add_side.

    std::size_t position(std::size_t row) const { return first_position + row - first_row; }
    std::size_t kept_rows() const { return rows - drafts + accepted; }
    // The accepted drafts, which advance the recurrent state in place. It may have no rows.
    Stretch replay() const;

    // Page `index` of the sequence, as it stands during the step. Null if there is none.
    std::byte* page(PageKind kind, std::size_t index) const;
    const PageRef& page_ref(PageKind kind, std::size_t index) const;
  };

  explicit Step(PagePool& pool) : pool_(&pool) {}

  // Appends `tokens` (at least one) to `state` (once a step). Returns the index of its first
  // output, as Backend::run numbers them. Throws kOutOfMemory, leaving the step as it was.
  std::size_t add(SequenceState& state, std::span<const Token> tokens, Logits logits);
  // Like add() for the last token's logits, but `state` stays as it is, which spares a recurrent
  // state. Unless `wanted` is empty, only those tokens' logits need be computed.
  std::size_t add_branch(const SequenceState& state, std::span<const Token> tokens,
                         std::span<const Token> wanted);
  // Like add(), with logits for the last of `tokens` and then for each draft. Only the drafts that
  // are accepted become part of `state`. The span takes no checkpoint.
  std::size_t add_drafts(SequenceState& state, std::span<const Token> tokens,
                         std::span<const Token> drafts);
  // Keeps that many of the first drafts of `state`.
  void accept(const SequenceState& state, std::size_t drafts);
  // A branch for a side program, which writes only a drafter's layers and no recurrent state.
  // `features` are whole rows for op::Recall, and are borrowed until the step has run.
  std::size_t add_side(const SequenceState& state, std::span<const Token> tokens,
                       std::span<const float> features, Logits logits);
  // Has the step leave behind the first `length` tokens of `state`, which it has reached by its
  // end but not at its start; lengths ascend. The result may be used only once the step has run.
  // It costs a recurrent state at most, and no pass over the weights. Throws like add().
  SequenceState checkpoint(const SequenceState& state, std::size_t length);

  const CacheLayout& layout() const { return pool_->layout(); }
  std::span<const Span> spans() const { return spans_; }
  const Span& span_at(std::size_t row) const;
  std::span<const Token> tokens() const { return tokens_; }
  std::size_t draft_rows() const;
  // The rows that need logits, ascending.
  std::span<const std::size_t> output_rows() const { return output_rows_; }
  // The tokens whose logits any of those rows needs, in any order. Empty for all.
  std::span<const Token> wanted_logits() const {
    return wants_all_logits_ ? std::span<const Token>() : wanted_logits_;
  }

  // Makes the new tokens part of their sequences. Backend::settle calls it.
  void commit() noexcept;

 private:
  std::size_t extend(SequenceState& state, std::span<const Token> tokens, std::size_t outputs,
                     std::size_t drafts);
  std::size_t add_span(Span span, std::span<const Token> tokens, std::size_t outputs);
  Span& span_of(const SequenceState& state);
  void reserve_pages(PageKind kind, Span& span);
  void reserve_recurrent(Span& span);
  PageRef end_stretch_at(std::vector<Stretch>& stretches, std::size_t row);
  void commit_pages(PageKind kind, Span& span) const noexcept;

  PagePool* pool_;
  std::vector<Span> spans_;
  std::vector<Token> tokens_;
  std::vector<std::size_t> output_rows_;
  std::vector<Token> wanted_logits_;
  bool wants_all_logits_ = false;
};

}  // namespace cairn
