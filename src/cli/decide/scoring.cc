#include "cli/decide/scoring.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <deque>
#include <utility>

#include "base/signals.h"
#include "chat/decisions/decision.h"
#include "cli/decide/engine_plan.h"
#include "cli/decide/result_fields.h"
#include "cli/progress_bar.h"
#include "cli/time_left.h"

namespace cairn {
namespace {

constexpr std::chrono::milliseconds kSignalPatience{100};

// Walks the rows that have no result, state by state, a few batches ahead of the engine.
class RowScorer {
 public:
  explicit RowScorer(const DecideRun& run) : run_(run), group_(run.input.groups().begin()) {}

  ScoringTotals score() {
    StopSignal stop({Signal::kInterrupt, Signal::kTerminate});
    show_progress();
    for (fill(); !in_flight_.empty() && !stop.take(); fill()) {
      if (in_flight_.front().pending.wait(kSignalPatience)) {
        record(in_flight_.front().batch, in_flight_.front().pending.finish());
        in_flight_.pop_front();
        show_progress();
      }
    }
    return totals_;
  }

 private:
  struct Submitted {
    Batch batch;
    PendingDecisions pending;
  };

  void fill() {
    const DecideOptions& options = run_.options;
    const EngineOptions& plan = run_.engine.options();
    // Where rows run one by one, they are also saved one by one.
    const std::size_t most_rows = options.mode == DecideMode::kShared
                                      ? batch_rows(options.decision.orders, plan.parallel)
                                      : 1;
    while (in_flight_.size() < batches_in_flight(plan) && group_ != run_.input.groups().end()) {
      const bool starts_state = next_ == 0;
      std::vector<std::size_t> rows;
      for (; next_ < group_->rows.size() && rows.size() < most_rows; ++next_) {
        if (!run_.results.has(group_->rows[next_])) {
          rows.push_back(group_->rows[next_]);
        }
      }
      if (!rows.empty()) {
        submit(Batch(run_.input, run_.encoder, *group_, rows), starts_state);
      }
      if (next_ == group_->rows.size()) {
        ++group_;
        next_ = 0;
      }
    }
  }

  void submit(Batch batch, bool starts_state) {
    const DecideOptions& options = run_.options;
    const MassReadout sample = starts_state ? MassReadout::kFirstQuestion : MassReadout::kNone;
    const ScoringOptions scoring{
        .temperature = options.decision.temperature(),
        .mass = options.full_vocabulary ? MassReadout::kEveryQuestion : sample,
        .use_cache = options.mode != DecideMode::kDirect};
    PendingDecisions pending(run_.engine, batch.encoded, scoring);
    in_flight_.push_back({std::move(batch), std::move(pending)});
  }

  void record(const Batch& batch, const std::vector<Decision>& decisions) {
    const double now = clock_.seconds_spent();
    const double seconds = now - std::exchange(last_recorded_, now);
    const std::vector<Json> results =
        result_fields(run_.options, run_.model, batch, decisions, seconds);
    for (std::size_t index = 0; index < results.size(); ++index) {
      run_.results.add(batch.indices[index], results[index]);
      tally(batch.rows[index], decisions[index]);
    }
  }

  void tally(const InputRow& row, const Decision& decision) {
    ++totals_.decisions;
    for (const Timings& timings : decision.timings) {
      totals_.computed_tokens += timings.computed_prompt_tokens();
    }
    totals_.weighed += decision.option_mass ? 1 : 0;
    // A long run should not keep this to itself until its end.
    if (decision.has_low_mass() && ++totals_.low_mass == 1) {
      bar_.notice(fmt::format("the options of {:?} hold only {:.1f}% of the model's probability",
                              row.id(), 100 * *decision.option_mass));
    }
  }

  void show_progress() {
    const std::size_t left = run_.input.size() - run_.results.size();
    std::string words = "decisions";
    if (totals_.decisions > 0 && left > 0) {
      words += fmt::format(", {} left", clock_.estimate(static_cast<double>(totals_.decisions),
                                                        static_cast<double>(left)));
    }
    bar_.count("scoring", run_.results.size(), run_.input.size(), words);
  }

  DecideRun run_;
  std::vector<DecideInput::Group>::const_iterator group_;
  std::size_t next_ = 0;  // Among the group's rows.
  std::deque<Submitted> in_flight_;
  ScoringTotals totals_;
  TimeLeft clock_;
  double last_recorded_ = 0;
  ProgressBar bar_;
};

}  // namespace

ScoringTotals score_missing_rows(const DecideRun& run) {
  return RowScorer(run).score();
}

}  // namespace cairn
