#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

#include "draft/drafter.h"
#include "models/drafters/attached_drafter.h"
#include "program/backend.h"

namespace cairn {

// Drafts by running a side of the target's program. All that it knows of a sequence is in the
// target's state, which it leaves as it is.
class SideDrafter : public Drafter {
 public:
  struct Settings {
    AttachedDrafter attached;
    std::size_t most_tokens = 0;
    double least_probability = 0;
  };

  SideDrafter(Backend& target, PagePool& pool, Settings settings)
      : target_(&target), pool_(&pool), settings_(std::move(settings)) {}

  std::string_view name() const override { return drafter_name(attached().kind); }
  std::size_t most_tokens() const override { return settings_.most_tokens; }
  bool is_free() const override { return false; }

 protected:
  const AttachedDrafter& attached() const { return settings_.attached; }
  double least_probability() const { return settings_.least_probability; }
  Step new_step() const { return Step(*pool_); }
  StepLogits run(std::size_t side, Step step) const {
    return target_->side(side).run(std::move(step));
  }
  Token token_of(std::size_t logit) const {
    return attached().vocabulary.empty() ? static_cast<Token>(logit) : attached().vocabulary[logit];
  }

 private:
  Backend* target_;
  PagePool* pool_;
  Settings settings_;
};

}  // namespace cairn
