#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "prefix/cache_request.h"
#include "prefix/prefix_counters.h"
#include "prefix/state_role.h"

namespace cairn {

struct PlannedSave {
  std::size_t length = 0;
  StateRole role = StateRole::kOrdinary;
  SavePurpose purpose = SavePurpose::kReplay;

  bool operator==(const PlannedSave&) const = default;
};

// Where one request leaves states behind as it runs.
class SavePlan {
 public:
  explicit SavePlan(std::size_t checkpoint_tokens = 0) : checkpoint_tokens_(checkpoint_tokens) {}

  // Plans for a prompt that resumes after `resumed` tokens. Hints outside the rest are ignored.
  void add_prompt(std::size_t prompt_tokens, std::size_t resumed, const StateHints& hints,
                  std::optional<std::size_t> junction);
  // Plans a state at the end of a fan-out's trunk, and drops all beyond it.
  void end_at_trunk(std::size_t length);
  // Plans a state for a request that shares the first `length` tokens, unless one is planned just
  // short of that. Returns the length that will be saved.
  std::size_t add_junction(std::size_t length, std::size_t reached);

  // The saves beyond `from` and up to `to`, ascending.
  std::vector<PlannedSave> due(std::size_t from, std::size_t to) const;

 private:
  void add(PlannedSave save);
  std::size_t next_checkpoint(std::size_t length) const;
  // The longest save up to `length`; 0 for none.
  std::size_t planned_up_to(std::size_t length) const;

  std::size_t checkpoint_tokens_;
  std::size_t system_tokens_ = 0;  // When it reads a system prompt.
  std::optional<std::size_t> trunk_;
  std::vector<PlannedSave> saves_;  // Ascending, without the rolling checkpoints.
};

}  // namespace cairn
