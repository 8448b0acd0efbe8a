#include "engine/loop_guard.h"

#include <array>
#include <limits>

#include "base/ascii.h"
#include "base/error.h"

namespace cairn {
namespace {

// A check reads the whole window, on the thread that all requests share.
constexpr std::int64_t kLongestWindow = 16384;
constexpr std::int64_t kAny = std::numeric_limits<std::int32_t>::max();

constexpr auto kFields = std::to_array<LoopGuardField>({
    {"reasoning_loop_min_tokens", &LoopGuardOptions::min_tokens, 1, kAny,
     "Tokens of reasoning before the first check"},
    {"reasoning_loop_window", &LoopGuardOptions::window, 1, kLongestWindow,
     "How many of the last tokens a check reads"},
    {"reasoning_loop_max_period", &LoopGuardOptions::max_period, 1, kAny,
     "The longest period to look for"},
    {"reasoning_loop_min_coverage", &LoopGuardOptions::min_coverage, 1, kAny,
     "The fewest repeated tokens that make a loop"},
    {"reasoning_loop_check_interval", &LoopGuardOptions::check_interval, 1, kAny,
     "Tokens between checks"},
    {"reasoning_loop_interventions", &LoopGuardOptions::interventions, 0, kAny,
     "Forced closes allowed before a loop ends the answer"},
});

}  // namespace

void LoopGuardOptions::check() const {
  const auto require = [](std::string_view name, std::size_t value, std::size_t least,
                          std::string_view bound) {
    if (value < least) {
      fail(ErrorCode::kInvalidArgument,
           "reasoning_loop_{} is {}, but must be at least {}, which is {}", name, value, least,
           bound);
    }
  };
  require("min_tokens", min_tokens, min_coverage, "reasoning_loop_min_coverage");
  require("window", window, min_coverage, "reasoning_loop_min_coverage");
  require("window", window, 3 * max_period, "three times reasoning_loop_max_period");
}

std::span<const LoopGuardField> loop_guard_fields() {
  return kFields;
}

std::string_view loop_action_name(LoopAction action) {
  return action == LoopAction::kOff ? "off" : action == LoopAction::kStop ? "stop" : "force-close";
}

LoopAction loop_action_named(std::string_view name) {
  for (const LoopAction action : {LoopAction::kOff, LoopAction::kForceClose, LoopAction::kStop}) {
    if (lower_case(name) == loop_action_name(action)) {
      return action;
    }
  }
  fail(ErrorCode::kInvalidArgument, "expected off, force-close or stop, got {:?}", name);
}

}  // namespace cairn
