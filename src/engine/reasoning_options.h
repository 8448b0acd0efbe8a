#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "engine/loop_guard.h"

namespace cairn {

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
