#include "engine/reasoning_tracker.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace cairn {
namespace {

using Phase = ReasoningTracker::Phase;

constexpr std::size_t kLongestCharacter = 4;

Phase first_phase(const ReasoningOptions& options) {
  if (options.has_tags() && options.start == ReasoningStart::kInReasoning) {
    return Phase::kReasoning;
  }
  const bool may_open = options.has_tags() && !options.open_tag.empty();
  return may_open && options.start == ReasoningStart::kMayReason ? Phase::kUndecided
                                                                 : Phase::kAnswer;
}

std::string_view after_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

void move_front(std::string& from, std::size_t count, std::string& to) {
  to.append(from, 0, count);
  from.erase(0, count);
}

}  // namespace

ReasoningTracker::ReasoningTracker(const ReasoningOptions& options)
    : open_(options.open_tag), close_(options.close_tag), phase_(first_phase(options)) {}

ReasoningTracker::Split ReasoningTracker::read(std::string_view bytes) {
  Split split;
  std::string text = std::exchange(held_, {}).append(bytes);
  if (phase_ == Phase::kUndecided) {
    read_opening(text, split);
  }
  if (phase_ == Phase::kReasoning) {
    read_reasoning(text, split);
  }
  if (phase_ == Phase::kAfterReasoning) {
    move_front(text, text.find_first_not_of('\n'), split.before_answer);
    phase_ = text.empty() ? phase_ : Phase::kAnswer;
  }
  (phase_ == Phase::kUndecided ? held_ : split.answer) = std::move(text);
  return split;
}

std::string ReasoningTracker::finish() {
  phase_ = Phase::kAnswer;
  return std::exchange(held_, {});
}

void ReasoningTracker::read_opening(std::string& text, Split& split) {
  const std::string_view start = after_blanks(text);
  if (start.starts_with(open_)) {
    move_front(text, text.size() - start.size() + open_.size(), split.before_answer);
    phase_ = Phase::kReasoning;
  } else if (!open_.starts_with(start)) {
    phase_ = Phase::kAnswer;
  }
}

void ReasoningTracker::read_reasoning(std::string& text, Split& split) {
  const std::size_t known = tail_.size();
  tail_ += text;
  const std::size_t tag = tail_.find(close_);
  if (tag != std::string::npos) {
    move_front(text, tag + close_.size() - known, split.before_answer);
    phase_ = Phase::kAfterReasoning;
    return;
  }
  move_front(text, text.size(), split.before_answer);
  tail_.erase(0, tail_.size() - std::min(tail_.size(), std::max(close_.size(), kLongestCharacter)));
}

std::string_view ReasoningTracker::rest_of_opening() const {
  return std::string_view(open_).substr(after_blanks(held_).size());
}

bool ReasoningTracker::is_mid_unit() const {
  for (std::string_view end = tail_; !end.empty(); end.remove_prefix(1)) {
    if (close_.starts_with(end)) {
      return true;
    }
  }
  return unfinished_utf8(tail_) > 0;
}

}  // namespace cairn
