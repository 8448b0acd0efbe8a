#pragma once

#include <string>
#include <string_view>

#include "engine/reasoning_options.h"

namespace cairn {

// Follows an output through its reasoning, by its bytes, so a tag may be cut into any tokens. Its
// rules are the OutputParser's: reasoning opens only at the start, after blanks at most; the first
// closing tag ends it for good; the line breaks after that tag are not yet the answer.
class ReasoningTracker {
 public:
  enum class Phase { kUndecided, kReasoning, kAfterReasoning, kAnswer };

  // Every byte comes out once, in order.
  struct Split {
    std::string before_answer;
    std::string answer;
  };

  explicit ReasoningTracker(const ReasoningOptions& options);

  // It holds bytes back only while undecided. finish() gives those up, as the answer.
  Split read(std::string_view bytes);
  std::string finish();

  Phase phase() const { return phase_; }
  bool is_reasoning() const { return phase_ == Phase::kReasoning; }
  // What the opening tag still lacks, while undecided.
  std::string_view rest_of_opening() const;
  // Whether the reasoning so far ends inside a character, or in what may become the closing tag.
  bool is_mid_unit() const;

 private:
  void read_opening(std::string& text, Split& split);
  void read_reasoning(std::string& text, Split& split);

  std::string open_;
  std::string close_;
  Phase phase_;
  std::string held_;
  std::string tail_;  // The reasoning's last bytes.
};

}  // namespace cairn
