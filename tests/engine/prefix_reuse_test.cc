// Where the scheduler saves states and resumes from them, for a model that cannot be wound back.

#include <array>
#include <numeric>

#include "engine/scheduler_fixture.h"

namespace cairn {
namespace {

using enum MissReason;

class PrefixReuseTest : public SchedulerTest {
 protected:
  PrefixReuseTest() { program.state.recurrent_floats = {1 << 18}; }

  Timings ask(const std::string& prompt, CacheRequest cache = {}, std::size_t max_tokens = 1) {
    Generation generation = submit(prompt, max_tokens, std::move(cache));
    run_until_idle();
    return generation.finish().timings;
  }
  std::size_t rows_run() const {
    return std::accumulate(backend.steps.begin(), backend.steps.end(), std::size_t{0},
                           [](std::size_t sum, const Rows& rows) {
                             return std::accumulate(rows.begin(), rows.end(), sum);
                           });
  }
  std::size_t state_bytes() const { return CacheLayout(program.state).recurrent_bytes(); }
};

TEST_F(PrefixReuseTest, HintsSaveStatesWithoutSplittingTheStep) {
  start({.step_rows = 1024});
  const CacheRequest hinted = {.hints = {.boundary = 200, .inner = {210, 400}, .turn_end = 590}};
  EXPECT_EQ(ask(text("sshhqq"), hinted).cache.reason, kNoCommonPrefix);
  EXPECT_EQ(backend.steps, std::vector<Rows>{{600}});
  EXPECT_EQ(ask(text("ssxx")).cached_tokens, 200);
  EXPECT_EQ(ask(text("sshhxx")).cached_tokens, 400);
  EXPECT_EQ(ask(text("sshhqq")).cached_tokens, 599);
  const Timings follow_up = ask(text("sshhqq").substr(0, 595) + text("aa"));
  EXPECT_EQ(follow_up.cached_tokens, 590);
  EXPECT_EQ(follow_up.cache.reason, kNone);
  // A hint just after another state is dropped.
  EXPECT_EQ(ask(text("ssh") + text("x")).cached_tokens, 200);
}

TEST_F(PrefixReuseTest, HintsCanBeTurnedOffAndWildOnesAreIgnored) {
  start({.prefix = {.hints = false}});
  ask(text("ssqq"), {.hints = {.boundary = 200}});
  EXPECT_EQ(ask(text("ssxx")).cached_tokens, 0);
  start({});
  ask(text("s"), {.hints = {.boundary = 0, .inner = {100, 7000}, .turn_end = 9000}});
  EXPECT_EQ(scheduler->status().prefix.entries, 1);
}

TEST_F(PrefixReuseTest, AFollowUpResumesAtTheEndOfTheAnswer) {
  start({});
  ask(text("a"), {}, 5);
  EXPECT_EQ(ask(text("a") + "bcdef" + text("q")).cached_tokens, 104);
}

TEST_F(PrefixReuseTest, ADivergenceIsSavedJustBeforeAndThenAtTheFork) {
  start({});
  ask(text("sssa"));
  const Timings second = ask(text("sssb"));
  EXPECT_EQ(second.cached_tokens, 0);
  EXPECT_EQ(second.cache.reason, kNoState);
  EXPECT_EQ(second.cache.common, 300);
  EXPECT_EQ(second.cache.abandoned, 100);
  const Timings third = ask(text("sssc"));
  EXPECT_EQ(third.cached_tokens, 284);
  EXPECT_EQ(third.cache.reason, kDiverged);
  EXPECT_EQ(ask(text("sssd")).cached_tokens, 300);
}

TEST_F(PrefixReuseTest, RollingCheckpointsCoverPromptsAndAnswers) {
  start({.prefix = {.checkpoint_tokens = 256}});
  Generation generation = submit(text("sssssa"), 300);
  run_until_idle();
  const std::string answer = generation.finish().text;
  EXPECT_EQ(ask(text("sssx")).cached_tokens, 256);
  EXPECT_EQ(ask(text("sssssa") + answer.substr(0, 250) + text("-")).cached_tokens, 768);
}

TEST_F(PrefixReuseTest, ASystemPromptGetsCheckpointsOfItsOwn) {
  start({});
  ask(std::string(2500, 's') + std::string(1000, 'q'), {.hints = {.boundary = 2500}});
  EXPECT_EQ(scheduler->status().prefix.checkpoint_entries, 2);
  EXPECT_EQ(ask(std::string(2300, 's') + text("x")).cached_tokens, 2048);
}

TEST_F(PrefixReuseTest, SaltsAndBypassesShareNothing) {
  start({});
  EXPECT_EQ(ask(text("a"), {.enabled = false}).cache.reason, kDisabled);
  EXPECT_EQ(ask(text("a")).cache.reason, kNoCommonPrefix);
  EXPECT_EQ(ask(text("a"), {.enabled = false}).cached_tokens, 0);
  EXPECT_EQ(ask(text("a"), {.salt = "x"}).cache.common, 0);
  EXPECT_EQ(ask(text("a"), {.salt = "x"}).cached_tokens, 99);

  const std::array together = {submit(text("bb"), 1), submit(text("bb"), 1, {.salt = "x"}),
                               submit(text("bb"), 1, {.enabled = false})};
  backend.steps.clear();
  run_until_idle();
  EXPECT_EQ(rows_run(), 600);
}

TEST_F(PrefixReuseTest, ARunningRequestLendsItsStateOnlyWithinItsSaltAndTheCache) {
  const auto borrowed = [&](const CacheRequest& lender, const CacheRequest& borrower) {
    start({.step_rows = 128});
    const Generation running = submit(text("sssa"), 1, lender);
    scheduler->step();
    return ask(std::string(150, 's'), borrower).cached_tokens;
  };
  EXPECT_EQ(borrowed({.salt = "x"}, {.salt = "x"}), 128);
  EXPECT_EQ(borrowed({.salt = "x"}, {.salt = "y"}), 0);
  EXPECT_EQ(borrowed({.enabled = false}, {}), 0);
  EXPECT_EQ(borrowed({}, {.enabled = false}), 0);
}

TEST_F(PrefixReuseTest, AnEvictedStateIsNamedAsTheReason) {
  start({.prefix = {.bytes = state_bytes() * 3 / 2}});
  ask(text("a"));
  ask(text("b"));
  EXPECT_EQ(ask(text("a")).cache.reason, kEvicted);
}

TEST_F(PrefixReuseTest, ColdRequestsReadTheirSharedPrefixOnceAndLetOthersPass) {
  start({.step_rows = 128});
  std::array all = {submit(text("sssa"), 1), submit(text("sssb"), 1), submit(text("sssb"), 1),
                    submit("k", 1)};
  scheduler->step();
  EXPECT_EQ(all[3].finish().text, "l");
  run_until_idle();
  EXPECT_EQ(rows_run(), 400 + 100 + 1 + 1);
}

TEST_F(PrefixReuseTest, BranchesShareTheirTrunkFillWholeStepsAndLeaveNoStates) {
  start({.parallel = 8, .step_rows = 350});
  std::vector<Generation> branches;
  for (const char question : std::string("abcdef")) {
    const std::string prompt = text("sss") + std::string(60, 'q') + std::string(40, question);
    Request request;
    request.prompt.assign(prompt.begin(), prompt.end());
    request.readout = {{question, question + 1}};
    request.cache.trunk = 300;
    branches.push_back(submit(std::move(request)));
  }
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{350}, {50, 100, 100, 100}, {100, 100}}));
  EXPECT_EQ(branches.back().finish().scores, (Scores{{0, 100}}));
  EXPECT_EQ(scheduler->status().prefix.entries, 1);
}

TEST_F(PrefixReuseTest, ACancelledRequestLeavesItsProgressToTheNext) {
  start({.step_rows = 128});
  std::optional<Generation> leader = submit(text("sssa"), 1);
  Generation follower = submit(text("sssb"), 1);
  scheduler->step();
  leader.reset();
  run_until_idle();
  EXPECT_EQ(follower.finish().timings.cached_tokens, 128);
  EXPECT_EQ(rows_run(), 400);
}

TEST_F(PrefixReuseTest, RequestsThatShareRecordsRunTogetherInLittleMemory) {
  program.state = {{{8, 128}}, {}};
  const std::size_t page = CacheLayout(program.state).record_bytes();
  start({.context = 2048, .cache_bytes = 16 * page});
  const std::string shared(10 * kPageTokens, 's');
  ask(shared + "a");
  const std::array all = {submit(shared + "b", 2), submit(shared + "c", 2),
                          submit(shared + "d", 2)};
  run_until_idle();
  EXPECT_EQ(backend.steps.back(), (Rows{1, 1, 1}));
}

TEST_F(PrefixReuseTest, ARequestWaitsForMemoryThatASlotFileHolds) {
  start({.context = 256, .cache_bytes = CacheLayout(program.state).sequence_bytes(256)});
  ask(text("a"), {}, 5);
  std::optional<SavedSlot> held = scheduler->slots().save(0);
  ASSERT_EQ(held->states.size(), 1);
  Generation waiting = submit("k", 1);
  for (int step = 0; step < 4; ++step) {
    scheduler->step();
  }
  EXPECT_FALSE(scheduler->is_idle());
  held.reset();
  run_until_idle();
  EXPECT_EQ(waiting.finish().text, "l");
}

TEST_F(PrefixReuseTest, RequestsTakeTurnsWhenThereIsLessMemoryThanTheBudget) {
  program.state = {{{8, 128}}, {}};
  const std::size_t page = CacheLayout(program.state).record_bytes();
  start({.context = 512, .cache_bytes = 4 * page});
  const SequenceState held = scheduler->tiers().allocate(std::vector<Token>(2 * kPageTokens), {});
  const std::array both = {submit(text("a"), 50), submit(text("b"), 50)};
  for (int step = 0; step < 200; ++step) {
    scheduler->step();
  }
  EXPECT_EQ(scheduler->status().finished, 2);
  EXPECT_EQ(scheduler->status().parked, 1);
}

TEST_F(PrefixReuseTest, ASlotIsErasedAndRestored) {
  start({});
  ask(text("ssa"), {.hints = {.boundary = 200, .turn_end = 290}}, 5);
  SavedSlot saved = scheduler->slots().save(0);
  EXPECT_EQ(scheduler->slots().erase(0), 304);
  EXPECT_EQ(scheduler->status().prefix.entries, 0);
  EXPECT_EQ(scheduler->slots().restore(1, std::move(saved)), 304);
  EXPECT_EQ(ask(text("ssa")).cached_tokens, 290);
  EXPECT_THROW(scheduler->slots().save(4), Error);
}

}  // namespace
}  // namespace cairn
