#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cairn {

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

// Lets any thread end the reasoning of the requests that share it.
class ReasoningControl {
 public:
  // Returns false, and does nothing, unless one of them is reasoning.
  bool end_reasoning() {
    if (reasoners_ == 0) {
      return false;
    }
    is_ended_ = true;
    return true;
  }

  // For the engine.
  bool is_ended() const { return is_ended_; }
  void count_reasoner(bool has_begun) { reasoners_ += has_begun ? 1 : -1; }

 private:
  std::atomic<int> reasoners_ = 0;
  std::atomic<bool> is_ended_ = false;
};

// Where the prompt leaves the model.
enum class ReasoningStart {
  kMayReason,  // It reasons if it begins with the opening tag.
  kInReasoning,
  kInAnswer,
};

// How one request's reasoning is followed and steered. Without a closing tag none of it applies.
struct ReasoningOptions {
  std::string open_tag = {};
  std::string close_tag = {};
  ReasoningStart start = ReasoningStart::kMayReason;
  // False for a model whose template has no tags. Its output is not guarded, and a grammar does
  // not wait to see whether it reasons.
  bool is_expected = true;
  // An end token inside the reasoning becomes the closing tag, as it always does under a grammar.
  bool needs_answer = false;
  // The grammar spells the tags itself, so it binds from the start and no close is forced.
  bool is_in_grammar = false;

  std::optional<std::size_t> budget = {};  // In tokens.
  std::string closing_message = {};        // Written before a closing tag that is forced.
  LoopGuardOptions guard = {};
  std::shared_ptr<ReasoningControl> control = {};  // Null unless the client asked for control.

  bool has_tags() const { return !close_tag.empty(); }
};

}  // namespace cairn
