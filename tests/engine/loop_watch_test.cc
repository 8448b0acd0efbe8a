// What each detector takes for a loop, and what it leaves alone.

#include "engine/loop_watch.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

namespace cairn {
namespace {

using enum LoopWatch::Region;

struct Alarm {
  std::size_t tokens = 0;  // 0 for none.
  Loop loop;
};

// Tokens below 10 are digits.
Alarm watch(LoopWatch::Region region, const std::function<int(int)>& token_at,
            const LoopGuardOptions& options = {}) {
  LoopWatch watcher(options, region);
  for (int index = 0; index < 4000; ++index) {
    const Token token = token_at(index);
    if (const std::optional<Loop> loop = watcher.add(token, token < 10 ? "7" : "x")) {
      return {static_cast<std::size_t>(index) + 1, *loop};
    }
  }
  return {};
}

TEST(LoopWatchTest, APeriodIsFoundAtTheFirstCheckThatCoversEnough) {
  const auto cycle = [](int index) { return 100 + index % 7; };
  const Alarm alarm = watch(kReasoning, cycle);
  EXPECT_EQ(alarm.tokens, 512);
  EXPECT_EQ(alarm.loop.detector, "periodic_tail");
  EXPECT_EQ(alarm.loop.period, 7);
  EXPECT_EQ(alarm.loop.coverage, 505);
  EXPECT_EQ(alarm.loop.score, 1);
  // An answer does not wait for min_tokens.
  EXPECT_EQ(watch(kVisible, cycle).tokens, 320);
  EXPECT_EQ(watch(kVisible, cycle, {.check_interval = 1}).tokens, 263);
}

TEST(LoopWatchTest, APeriodSurvivesOnlyRareSlips) {
  const auto slipping_every = [](int tokens) {
    return [tokens](int index) { return index % tokens == 99 ? 5000 + index : 100 + index % 50; };
  };
  EXPECT_EQ(watch(kVisible, slipping_every(400)).loop.period, 50);
  EXPECT_EQ(watch(kVisible, slipping_every(110)).tokens, 0);
}

TEST(LoopWatchTest, ALoopIsFoundHoweverLateItBegins) {
  const auto late = [](int index) { return 100 + (index < 2560 ? index : index % 40); };
  EXPECT_EQ(watch(kVisible, late).tokens, 2560 + 1024);
  const Alarm alarm = watch(kReasoning, late);
  EXPECT_EQ(alarm.tokens, 2560 + 576);
  EXPECT_EQ(alarm.loop.detector, "ngram_dominance");
}

TEST(LoopWatchTest, ALongParagraphIsALoopInReasoningFromItsThirdCopy) {
  const auto cycle = [](int index) { return 100 + index % 300; };
  EXPECT_EQ(watch(kReasoning, cycle).loop.detector, "ngram_dominance");
  EXPECT_EQ(watch(kVisible, cycle).tokens, 0);
  const auto two_copies = [](int index) { return 100 + (index < 1000 ? index % 500 : index); };
  EXPECT_EQ(watch(kReasoning, two_copies).tokens, 0);
}

TEST(LoopWatchTest, RowsThatDifferInOneCellAreNoLoop) {
  for (const int width : {12, 40, 60, 100, 200}) {
    const auto table = [=](int index) {
      return 100 + (index % width == 5 ? index : index % width);
    };
    EXPECT_EQ(watch(kReasoning, table).tokens, 0) << width;
    EXPECT_EQ(watch(kVisible, table).tokens, 0) << width;
  }
}

TEST(LoopWatchTest, AFewTokensInAnyOrderAreALoopUnlessTheyAreNumbers) {
  std::mt19937 random(1);
  const auto babble = [&](int first, int kinds) {
    return watch(kVisible,
                 [&](int /*index*/) { return first + static_cast<int>(random() % kinds); });
  };
  const Alarm alarm = babble(100, 6);
  EXPECT_EQ(alarm.tokens, 1024);
  EXPECT_EQ(alarm.loop.detector, "low_entropy");
  EXPECT_EQ(babble(100, 12).tokens, 0);
  EXPECT_EQ(babble(8, 4).tokens, 0);
}

}  // namespace
}  // namespace cairn
