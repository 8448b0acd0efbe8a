#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace cairn {

// What a request sets and learns of the loop guard. LoopWatch finds the loops.

enum class LoopAction { kOff, kForceClose, kStop };

// BeeLlama's options, with its names and defaults. loop_guard_fields() describes the numbers.
struct LoopGuardOptions {
  LoopAction action = LoopAction::kForceClose;
  std::size_t min_tokens = 512;
  std::size_t window = 1024;
  std::size_t max_period = 128;
  std::size_t min_coverage = 256;
  std::size_t check_interval = 64;
  std::size_t interventions = 2;

  // Throws kInvalidArgument if the numbers do not suit each other.
  void check() const;
};

// One number, as a request names it. Its flag is the same with dashes.
struct LoopGuardField {
  std::string_view name;
  std::size_t LoopGuardOptions::* member;
  std::int64_t least;
  std::int64_t most;
  std::string_view help;
};

std::span<const LoopGuardField> loop_guard_fields();
std::string_view loop_action_name(LoopAction action);
// In any letter case. Throws kInvalidArgument.
LoopAction loop_action_named(std::string_view name);

// What a detector found.
struct Loop {
  std::string_view detector;
  std::size_t period = 0;    // 0 unless the detector measures one.
  std::size_t coverage = 0;  // In tokens.
  double score = 0;          // From 0 to 1.
};

// The last loop in an answer, and what the guard did about it.
struct LoopReport {
  Loop loop;
  bool in_reasoning = false;
  LoopAction action = LoopAction::kStop;
  std::size_t interventions = 0;  // How often it has closed the reasoning.
  std::size_t token_count = 0;    // Of the answer so far.
  std::int32_t token = 0;         // The last of those.
};

}  // namespace cairn
