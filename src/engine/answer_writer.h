#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/loop_watch.h"
#include "engine/reasoning_tracker.h"
#include "engine/request.h"
#include "engine/steered_sampler.h"
#include "text/answer_text.h"

namespace cairn {

// Writes one request's output, a token at a time: its text, its counts, and when its reasoning must
// end. It knows nothing of the model's state, so parking a job leaves it as it is. It borrows the
// tokenizer; one thread at a time may call it.
class AnswerWriter {
 public:
  // Throws kInvalidArgument.
  AnswerWriter(const Request& request, const Tokenizer& tokenizer, std::size_t context);
  AnswerWriter(const AnswerWriter&) = delete;
  AnswerWriter& operator=(const AnswerWriter&) = delete;
  ~AnswerWriter() { show_reasoning(false); }

  // Chooses the token after `sequence`, and gives `part` the text that has become safe, and any
  // loop found so far.
  Token write(std::span<const float> logits, std::span<const Token> sequence, Answer& part);
  // The text that was held back.
  std::string finish();

  // Set once the output itself calls for an end.
  std::optional<StopReason> stop_reason() const;
  std::string stop_string() const { return answer_text_.found_stop().value_or(""); }
  // Tags included. Unset for a request without tags.
  std::optional<std::size_t> reasoning_tokens() const;

 private:
  bool may_end_in_reasoning() const;
  std::string pass_answer(std::string_view bytes, bool at_end);
  void close_reasoning_if_due();
  void guard(Token token, std::string_view piece, bool in_reasoning);
  void show_reasoning(bool is_reasoning);

  ReasoningOptions options_;
  std::span<const Token> end_tokens_;
  SteeredSampler sampler_;
  ReasoningTracker tracker_;
  bool has_grammar_;
  bool has_stop_strings_;
  std::unique_ptr<CallFinder> calls_;  // Null without tools.
  std::string before_answer_;          // Kept only for `calls_`.
  AnswerText reasoning_text_{{}};
  AnswerText answer_text_;
  LoopWatch reasoning_watch_;
  LoopWatch visible_watch_;

  std::size_t tokens_ = 0;
  std::size_t reasoning_tokens_ = 0;
  std::size_t spent_budget_ = 0;
  std::size_t interventions_ = 0;
  std::size_t delayed_closes_ = 0;
  bool is_closing_ = false;
  bool has_answer_ = false;
  bool shows_reasoning_ = false;  // To the control.
  std::optional<LoopReport> loop_;
  std::optional<StopReason> stop_;
};

}  // namespace cairn
