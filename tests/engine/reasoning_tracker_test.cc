// The engine and the output parser agree on where the answer begins, however the output is cut.

#include "engine/reasoning_tracker.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "chat/output/output_parser.h"

namespace cairn {
namespace {

TEST(ReasoningTrackerTest, ItsAnswerIsTheParsersContent) {
  constexpr std::array kFragments = {"<think>", "</think>", "<th", "</th", "ink>",
                                     "<",       "\n",       " ",   "x"};
  constexpr std::array kStarts = {
      std::pair(ReasoningStart::kMayReason, OutputStart::kMayReason),
      std::pair(ReasoningStart::kInReasoning, OutputStart::kInReasoning),
      std::pair(ReasoningStart::kInAnswer, OutputStart::kInAnswer)};
  std::mt19937 random(1);
  for (std::size_t trial = 0; trial < 3000; ++trial) {
    std::string output;
    for (std::size_t count = random() % 9; count > 0; --count) {
      output += kFragments[random() % kFragments.size()];
    }
    const auto [start, parser_start] = kStarts[trial % kStarts.size()];
    OutputParser parser({.start = parser_start});
    parser.append(output);
    parser.finish(OutputEnd::kFinished);

    ReasoningTracker tracker({.open_tag = "<think>", .close_tag = "</think>", .start = start});
    ReasoningTracker::Split whole;
    for (std::string_view rest = output; !rest.empty();) {
      const std::string_view piece = rest.substr(0, 1 + random() % 10);
      const ReasoningTracker::Split split = tracker.read(piece);
      whole.before_answer += split.before_answer;
      whole.answer += split.answer;
      rest.remove_prefix(piece.size());
    }
    whole.answer += tracker.finish();
    ASSERT_EQ(whole.answer, parser.output().content) << output;
    ASSERT_EQ(whole.before_answer + whole.answer, output);
  }
}

}  // namespace
}  // namespace cairn
