// The scheduler, step by step, on a back end that records its steps and fails on cue.

#include <array>

#include "engine/scheduler_fixture.h"

namespace cairn {
namespace {

TEST_F(SchedulerTest, ALongPromptSharesEachStepWithTheStreams) {
  start({.step_rows = 8});
  Generation reader = submit(std::string(16, 'a'), 2);
  Generation writer = submit("k", 5);
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{7, 1}, {7, 1}, {2, 1}, {1, 1}, {1}}));
  EXPECT_EQ(reader.finish().text, "bc");
  EXPECT_EQ(writer.finish().text, "lmnop");
}

TEST_F(SchedulerTest, AShortPromptOvertakesALongOneAndThenStreamsBesideFewRows) {
  start({.step_rows = 22, .rows_beside_streams = 4});
  const Generation reader = submit(std::string(50, 'a'), 1);
  const Generation writer = submit(std::string(20, 'k'), 3);
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{11, 11}, {13, 9}, {5, 1}, {5, 1}, {16}}));
}

TEST_F(SchedulerTest, RequestsBeyondTheParallelLimitQueueInOrder) {
  start({.parallel = 2});
  const std::array all = {submit("aa", 1), submit("bbb", 2), submit("cccc", 1), submit("ddddd", 1)};
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{2, 3}, {1, 4}, {5}}));
}

TEST_F(SchedulerTest, ACancelledRequestTakesNoFurtherStep) {
  start({.parallel = 1});
  std::optional<Generation> running = submit("aa", 100);
  std::optional<Generation> queued = submit("bbb", 100);
  const Generation wanted = submit("cccc", 1);
  scheduler->step();
  running.reset();
  queued.reset();
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{2}, {4}}));
}

TEST_F(SchedulerTest, TheYoungestRequestIsParkedWhenTheCacheIsFull) {
  start({.context = 2 * kPageTokens, .cache_bytes = 2 * CacheLayout(program.state).record_bytes()});
  Generation older = submit(std::string(kPageTokens - 1, 'a'), 3);
  Generation younger = submit("k", 4);
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{kPageTokens - 1, 1}, {1, 1}, {1}, {3}, {1}}));
  EXPECT_EQ(older.finish().text, "bcd");
  EXPECT_EQ(younger.finish().text, "lmno");
}

TEST_F(SchedulerTest, RequestsTakeTurnsWhenTheirTokensExceedTheLimit) {
  start({.prefix = {.bytes = 0}, .running_tokens = 11});
  Generation older = submit("aaaaaaaa", 3);
  Generation younger = submit("k", 4);
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{8, 1}, {1, 1}, {1}, {3}, {1}}));
  EXPECT_EQ(older.finish().text, "bcd");
  EXPECT_EQ(younger.finish().text, "lmno");
}

TEST_F(SchedulerTest, ARequestWaitsWhileTheMostStreamsRun) {
  start({.running_streams = 2});
  const std::array requests = {submit("a", 2), submit("k", 2), submit("t", 2)};
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{1, 1}, {1, 1}, {1}, {1}}));
}

TEST_F(SchedulerTest, SharedPagesCountOnceAgainstTheLimitOnTokens) {
  start({.running_tokens = 360});
  const std::string trunk(300, 'a');
  Generation first = submit(trunk + "b", 4);
  Generation second = submit(trunk + "k", 4);
  run_until_idle();
  EXPECT_GT(std::ranges::count(backend.steps, Rows{1, 1}), 0);
}

TEST_F(SchedulerTest, EqualTokensInPagesOfTheirOwnCountTwice) {
  start({.running_tokens = 150});
  const std::string trunk(100, 'a');
  Generation first = submit(trunk + "b", 4);
  Generation second = submit(trunk + "k", 4);
  run_until_idle();
  EXPECT_EQ(std::ranges::count(backend.steps, Rows{1, 1}), 0);
  EXPECT_EQ(second.finish().text, "lmno");
}

TEST_F(SchedulerTest, AFaultFailsOnlyItsOwnRequest) {
  start({});
  Generation first = submit("a", 3);
  Generation failed_step = submit({kFailsTheStep}, 3);
  Generation second = submit("k", 3);
  scheduler->step();
  Generation failed_sampling = submit({kYieldsNan}, 3);
  Generation third = submit("t", 3);
  run_until_idle();
  EXPECT_THROW(failed_step.finish(), Error);
  EXPECT_THROW(failed_sampling.finish(), Error);
  EXPECT_EQ(first.finish().text, "bcd");
  EXPECT_EQ(second.finish().text, "lmn");
  EXPECT_EQ(third.finish().text, "uvw");
}

}  // namespace
}  // namespace cairn
