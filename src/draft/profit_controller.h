#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "draft/cost_curve.h"
#include "draft/draft_options.h"

namespace cairn {

// Chooses the depths that give a step the most tokens a second, from measured times. All requests
// are weighed together, since a draft that is free for one stream costs eight a full row.
//
// For each step: begin, then choose and may_probe, then end.
class ProfitController {
 public:
  // What one request could draft.
  struct Offer {
    std::vector<double> survival;  // See Acceptance.
    bool needs_model = false;      // Its tokens take time to propose.
  };
  // What a step did and took, in seconds.
  struct Outcome {
    std::size_t drafts = 0;
    std::size_t accepted = 0;
    double step_time = 0;
    std::size_t model_depth = 0;  // The most that a draft model was asked for.
    double model_time = 0;
    bool model_caught_up = false;  // That time includes reading earlier tokens.
    bool probes = false;           // The model's draft was not to be verified.
  };

  // It chooses no depth between 0 and `least_depth`.
  ProfitController(const ProfitOptions& options, std::size_t least_depth)
      : options_(options), least_depth_(least_depth) {}

  // The step decodes `streams` requests that hold `tokens` between them.
  void begin(std::size_t streams, std::size_t tokens);
  // A depth for each offer, of at most `rows` in all.
  std::vector<std::size_t> choose(std::span<const Offer> offers, std::size_t rows);
  // Whether a draft model that is not worth verifying may be asked anyway, to see if it has become
  // better.
  bool may_probe() const { return knows_plain_time() && probe_credit_ >= 0; }
  void end(const Outcome& outcome);

 private:
  // For a range of numbers of streams.
  struct Costs {
    CostCurve verifying;
    CostCurve proposing;
    std::size_t last_drafts = 0;
    std::size_t age = 0;  // In steps, since stale costs were forgotten.
  };

  // Rows in the order of their chance of being kept.
  struct Ranking {
    std::vector<std::size_t> offers;
    std::vector<double> scores = {1};  // With each number of them, as a multiple of plain speed.
  };

  bool knows_plain_time() const;
  Ranking rank(std::span<const Offer> offers, std::size_t rows, std::size_t most_from_model) const;
  std::size_t steadiest(std::span<const double> scores) const;

  ProfitOptions options_;
  std::size_t least_depth_;
  // By the classes of streams and of tokens.
  std::map<std::pair<int, int>, TypicalTime> plain_times_;
  std::map<int, Costs> all_costs_;
  TypicalTime* plain_time_ = nullptr;  // Of this step's classes, as is costs_.
  Costs* costs_ = nullptr;
  std::size_t streams_ = 0;
  std::size_t steps_ = 0;
  std::size_t drafting_steps_ = 0;  // Since the plain times were last cleared.
  // In seconds. They are apart so that one unlucky draft does not stop the probes.
  double probe_credit_ = 0;
  double draft_credit_ = 0;
};

}  // namespace cairn
