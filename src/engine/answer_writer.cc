#include "engine/answer_writer.h"

#include <utility>
#include <vector>

namespace cairn {
namespace {

// How many tokens a forced close waits for the model to finish a character or a tag of its own.
constexpr std::size_t kMostDelays = 8;
// Not a ban, since a grammar may allow nothing else.
constexpr float kLastResort = -1e9F;

}  // namespace

AnswerWriter::AnswerWriter(const Request& request, const Tokenizer& tokenizer, std::size_t context)
    : options_(request.reasoning),
      end_tokens_(tokenizer.end_tokens()),
      sampler_(request, tokenizer, context),
      tracker_(options_),
      has_grammar_(!request.sampling.grammar.empty()),
      has_stop_strings_(!request.stop_strings.empty()),
      calls_(request.make_call_finder ? request.make_call_finder() : nullptr),
      answer_text_(request.stop_strings),
      reasoning_watch_(options_.guard, LoopWatch::Region::kReasoning),
      visible_watch_(options_.guard, LoopWatch::Region::kVisible) {
  options_.guard.check();
  if (!options_.has_tags() || !options_.is_expected) {
    options_.guard.action = LoopAction::kOff;
  }
  if (options_.is_in_grammar) {
    options_.budget.reset();
    options_.control.reset();
    options_.guard.interventions = 0;
  }
  show_reasoning(tracker_.is_reasoning());
}

Token AnswerWriter::write(std::span<const float> logits, std::span<const Token> sequence,
                          Answer& part) {
  close_reasoning_if_due();
  // A model that is cut short often ends its turn at once, which would leave no answer.
  std::vector<float> without_ends;
  if (is_closing_ && !has_answer_) {
    without_ends.assign(logits.begin(), logits.end());
    for (const Token end : end_tokens_) {
      without_ends[static_cast<std::size_t>(end)] = kLastResort;
    }
    logits = without_ends;
  }
  Token token = sampler_.next(logits, sequence, tracker_);
  if (sampler_.is_end(token) && tracker_.is_reasoning() && !may_end_in_reasoning()) {
    is_closing_ = true;
    token = sampler_.close_instead();
  }
  const std::string piece = sampler_.text_of(token);
  const bool was_reasoning = tracker_.is_reasoning();
  const ReasoningTracker::Split split = tracker_.read(piece);
  part.text += reasoning_text_.append(split.before_answer);
  part.text += pass_answer(split.answer, false);
  if (calls_) {
    before_answer_ += split.before_answer;
  }
  has_answer_ = has_answer_ || split.answer.find_first_not_of(" \t\r\n") != std::string::npos;

  ++tokens_;
  spent_budget_ += was_reasoning ? 1 : 0;
  // Tokens that were undecided count once they prove to be the opening tag.
  if (was_reasoning || (!split.before_answer.empty() && split.answer.empty())) {
    reasoning_tokens_ = tokens_;
  }
  show_reasoning(tracker_.is_reasoning());
  if (sampler_.is_end(token)) {
    stop_ = StopReason::kEndToken;
  } else if (was_reasoning == tracker_.is_reasoning()) {
    guard(token, piece, was_reasoning);
  } else {
    // It may have seen the start of the opening tag.
    visible_watch_ = LoopWatch(options_.guard, LoopWatch::Region::kVisible);
  }
  part.loop = loop_;
  return token;
}

std::string AnswerWriter::finish() {
  show_reasoning(false);
  std::string text = reasoning_text_.finish();
  text += pass_answer(tracker_.finish(), true);
  return text + answer_text_.finish();
}

std::optional<StopReason> AnswerWriter::stop_reason() const {
  return answer_text_.found_stop() ? StopReason::kStopString : stop_;
}

std::optional<std::size_t> AnswerWriter::reasoning_tokens() const {
  return options_.has_tags() ? std::optional(reasoning_tokens_) : std::nullopt;
}

bool AnswerWriter::may_end_in_reasoning() const {
  const bool owes_answer = has_grammar_ ? sampler_.awaits_answer() : options_.needs_answer;
  return !owes_answer || (calls_ && calls_->ends_in_calls(before_answer_));
}

// Returns the text that has become safe. Calls go past the stop strings.
std::string AnswerWriter::pass_answer(std::string_view bytes, bool at_end) {
  if (!calls_ || !has_stop_strings_) {
    return answer_text_.append(bytes);
  }
  std::string text;
  for (const CallFinder::Piece& piece : calls_->split(bytes, at_end)) {
    text += piece.is_call ? answer_text_.finish() : answer_text_.append(piece.text);
    if (piece.is_call && !answer_text_.found_stop()) {
      text += piece.text;
    }
  }
  return text;
}

void AnswerWriter::close_reasoning_if_due() {
  if (!tracker_.is_reasoning() || sampler_.is_forcing()) {
    return;
  }
  is_closing_ = is_closing_ || (options_.budget && spent_budget_ >= *options_.budget) ||
                (options_.control && options_.control->is_ended());
  if (is_closing_ && (!tracker_.is_mid_unit() || delayed_closes_++ >= kMostDelays)) {
    sampler_.close_reasoning();
  }
}

void AnswerWriter::guard(Token token, std::string_view piece, bool in_reasoning) {
  const LoopGuardOptions& limits = options_.guard;
  if (limits.action == LoopAction::kOff || (in_reasoning && is_closing_)) {
    return;
  }
  const std::optional<Loop> loop =
      (in_reasoning ? reasoning_watch_ : visible_watch_).add(token, piece);
  if (!loop) {
    return;
  }
  const bool closes = in_reasoning && limits.action == LoopAction::kForceClose &&
                      interventions_ < limits.interventions;
  if (closes) {
    is_closing_ = true;
    ++interventions_;
  } else {
    stop_ = StopReason::kLoop;
  }
  loop_ = LoopReport{.loop = *loop,
                     .in_reasoning = in_reasoning,
                     .action = closes ? LoopAction::kForceClose : LoopAction::kStop,
                     .interventions = interventions_,
                     .token_count = tokens_,
                     .token = token};
}

void AnswerWriter::show_reasoning(bool is_reasoning) {
  if (options_.control && std::exchange(shows_reasoning_, is_reasoning) != is_reasoning) {
    options_.control->count_reasoner(is_reasoning);
  }
}

}  // namespace cairn
