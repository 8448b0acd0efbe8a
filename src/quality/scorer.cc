#include "quality/scorer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/machine.h"

namespace cairn {

Scorer::Scorer(Backend& backend, std::optional<Token> leading, std::size_t step_rows,
               std::size_t threads)
    : backend_(&backend),
      leading_(leading),
      step_rows_(step_rows),
      scored_step_rows_(std::clamp<std::size_t>(
          kMostLogitBytes / (backend.program().vocabulary_size * sizeof(float)), 1, step_rows)),
      threads_(threads > 0 ? threads : usable_cores()) {}

Statistics Scorer::run(const Corpus& corpus, const CacheLayout& layout, const ScoringRun& run) {
  PagePool pool(layout);
  Statistics statistics;
  std::size_t scored = 0;
  // Nothing follows a chunk's last token, so the model never reads it.
  const std::size_t end = corpus.context - 1;
  for (std::size_t chunk = 0; chunk < corpus.chunks(); ++chunk) {
    std::vector<Token> tokens(corpus.chunk(chunk).begin(), corpus.chunk(chunk).end());
    tokens.front() = leading_.value_or(tokens.front());
    SequenceState state;
    for (std::size_t done = 0; done < end;) {
      const bool scoring = done >= corpus.first_scored();
      const std::size_t rows = scoring ? std::min(scored_step_rows_, end - done)
                                       : std::min(step_rows_, corpus.first_scored() - done);
      Step step(pool);
      step.add(state, std::span(tokens).subspan(done, rows),
               scoring ? Logits::kAll : Logits::kNone);
      const StepLogits logits = backend_->run(std::move(step));
      if (scoring) {
        const auto truths = std::span(tokens).subspan(done + 1, rows);
        for (const TokenScore& score : score_step(logits, truths, scored, run)) {
          statistics.add(score);
        }
        scored += rows;
      }
      done += rows;
      if (run.after_step) {
        run.after_step(static_cast<double>(chunk * end + done) /
                       static_cast<double>(corpus.chunks() * end));
      }
    }
    if (run.after_chunk) {
      run.after_chunk(chunk + 1, statistics);
    }
  }
  if (run.save != nullptr) {
    run.save->commit();
  }
  return statistics;
}

std::vector<TokenScore> Scorer::score_step(const StepLogits& logits, std::span<const Token> truths,
                                           std::size_t first, const ScoringRun& run) {
  const std::size_t words = base_row_words(backend_->program().vocabulary_size);
  // Saving needs every row, in order; comparing needs one a thread.
  base_rows_.resize((run.save != nullptr ? truths.size() : threads_.size()) * words);
  std::vector<TokenScore> scores(truths.size());
  threads_.for_each(truths.size(), [&](std::size_t row, std::size_t thread) {
    const LogitRange range = measure_logits(logits[row]);
    if (!std::isfinite(range.log_sum_exp)) {
      fail(ErrorCode::kBadModel,
           "the model's logits are not numbers; its weights are damaged or its cache overflows");
    }
    const auto base_row =
        std::span(base_rows_).subspan((run.save != nullptr ? row : thread) * words, words);
    BaseComparison base;
    if (run.base != nullptr) {
      base = run.base->compare(first + row, logits[row], range, truths[row], base_row);
    }
    if (run.save != nullptr) {
      encode_base_row(logits[row], range, base_row);
    }
    const double loss = range.log_sum_exp - logits[row][static_cast<std::size_t>(truths[row])];
    scores[row] = {loss, base.base_loss, base.divergence, base.same_top};
  });
  if (run.save != nullptr) {
    run.save->append(base_rows_);
  }
  return scores;
}

}  // namespace cairn
