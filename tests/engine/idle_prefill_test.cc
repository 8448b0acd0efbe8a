// Reading ahead while idle, for a model that cannot be wound back.

#include "engine/scheduler_fixture.h"

namespace cairn {
namespace {

class IdlePrefillTest : public SchedulerTest {
 protected:
  IdlePrefillTest() { program.state.recurrent_floats = {1 << 18}; }

  void wish(const std::string& tokens, const std::string& salt = "") {
    scheduler->idle_prefill().add({{tokens.begin(), tokens.end()}, salt});
  }
  std::size_t cached_for(const std::string& prompt, CacheRequest cache = {}) {
    Generation generation = submit(prompt, 1, std::move(cache));
    run_until_idle();
    return generation.finish().timings.cached_tokens;
  }
  std::size_t state_bytes() const { return CacheLayout(program.state).recurrent_bytes(); }
};

TEST_F(IdlePrefillTest, TheNextTurnResumesFromItAndNothingElseNoticesIt) {
  start({});
  cached_for(text("sq"), {.hints = {.boundary = 100, .turn_end = 190}});
  const EngineStatus before = scheduler->status();
  wish(text("sqaa"));
  scheduler->step();
  EXPECT_EQ(scheduler->status().running, 0);
  EXPECT_FALSE(scheduler->slots().status()[0].busy);
  run_until_idle();

  const EngineStatus after = scheduler->status();
  EXPECT_EQ(after.idle_prefill_tokens, 200);
  EXPECT_EQ(after.prompt_tokens, before.prompt_tokens);
  EXPECT_EQ(after.finished, before.finished);
  EXPECT_EQ(after.prefix.lookups, before.prefix.lookups);
  EXPECT_EQ(after.prefix.retirements, 0);
  EXPECT_EQ(scheduler->slots().status()[0].tokens, 200);
  EXPECT_EQ(cached_for(text("sq")), 199);
  EXPECT_EQ(cached_for(text("sqaar"), {.salt = "other"}), 0);
  EXPECT_EQ(cached_for(text("sqaar")), 400);
}

TEST_F(IdlePrefillTest, ItGivesWayAfterOneStepAndKeepsItsProgress) {
  start({.rows_beside_streams = 100});
  wish(text("abc"));
  scheduler->step();
  const Generation request = submit("kk", 2);
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{100}, {2}, {1}, {100}, {100}}));
}

TEST_F(IdlePrefillTest, ATurnThatComesEarlyTakesOverTheWork) {
  start({.rows_beside_streams = 100});
  wish(text("abc"));
  scheduler->step();
  EXPECT_EQ(cached_for(text("abcd")), 100);
  EXPECT_EQ(scheduler->status().idle_prefill_tokens, 100);
}

TEST_F(IdlePrefillTest, ItIsSkippedRatherThanEvictWhatARetryNeeds) {
  for (const EngineOptions& options :
       {EngineOptions{.prefix = {.bytes = state_bytes() * 5 / 2}},
        EngineOptions{.context = 512, .cache_bytes = state_bytes() * 7 / 2}}) {
    start(options);
    cached_for(text("sq"), {.hints = {.boundary = 100}});
    cached_for(text("t"));
    const std::size_t evictions = scheduler->status().prefix.evictions;
    wish(text("sqaa"));
    run_until_idle();
    EXPECT_EQ(scheduler->status().prefix.evictions, evictions);
    EXPECT_EQ(cached_for(text("t")), 99);
  }
}

TEST_F(IdlePrefillTest, ItsStateIsRetiredWhenTheConversationMovesOn) {
  start({});
  cached_for(text("q"));
  wish(text("qa"));
  run_until_idle();
  cached_for(text("qar"));
  cached_for(text("qars"));
  // Those at 99 and 200.
  EXPECT_EQ(scheduler->status().prefix.checkpoint_entries, 2);
}

TEST_F(IdlePrefillTest, AFewTokensAreNotWorthAStateAndAFaultIsDropped) {
  start({});
  cached_for(text("q"));
  wish(text("q") + "abc");
  wish(text("x") + static_cast<char>(kFailsTheStep));
  run_until_idle();
  EXPECT_EQ(scheduler->status().idle_prefill_tokens, 0);
  EXPECT_EQ(scheduler->status().failed, 0);
}

}  // namespace
}  // namespace cairn
