#include "engine/memory_split.h"

#include <gmock/gmock.h>

#include "cpu/cpu_backend.h"
#include "engine/engine.h"
#include "engine/scheduler_fixture.h"
#include "models/registry.h"
#include "prefix/made_up_states.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

class ScriptedExperts final : public ExpertMemory {
 public:
  ExpertCounters counters() const override { return now; }
  void set_capacity(std::size_t bytes) noexcept override { now.capacity_bytes = bytes; }

  ExpertCounters now;
};

// A state holds 1 MiB, whatever its length.
class MemorySplitTest : public testing::Test {
 protected:
  static constexpr std::size_t kRoom = 100 * kMiB;

  // A state may cost `rent_a_token` seconds for each token, a quarter of what it saves.
  void start(double rent_a_token, const EngineOptions& options = {}) {
    split_.emplace(experts_, pool_, tiers_, options);
    split_->observe(1000, 0, 1000 * 4 * rent_a_token);
  }

  void save(std::size_t tokens, Token kind) {
    tiers_.save("", tiers_.allocate(counting_tokens(tokens, kind), {}), StateRole::kOrdinary);
  }

  // In each step, another MiB of experts would have spared its read.
  void decode(std::size_t steps, double seconds_a_mib, double spared_per_byte = 1) {
    for (std::size_t step = 0; step < steps; ++step) {
      experts_.now.read_bytes += 10 * kMiB;
      experts_.now.read_seconds += 10 * seconds_a_mib;
      experts_.now.spared_per_byte += spared_per_byte;
      split_->observe(0, 1, 1);
      split_->collect_rent();
    }
  }

  void look_up(std::size_t requests, std::size_t common_tokens) {
    for (std::size_t request = 0; request < requests; ++request) {
      tiers_.count_lookup({.common = common_tokens}, 0, false);
    }
  }

  std::size_t states() const { return tiers_.counters().entries; }

  ScriptedExperts experts_;
  PagePool pool_{CacheLayout({.kv_layers = {}, .recurrent_floats = {kMiB / sizeof(float)}}), kRoom};
  StateTiers tiers_{pool_, {}, 4096, nullptr};
  std::optional<MemorySplit> split_;
};

TEST_F(MemorySplitTest, ExpertsGetWhatThePoolLeavesFromTheMomentThatItTakes) {
  start(0.01);
  EXPECT_EQ(experts_.now.capacity_bytes, kRoom);
  for (Token kind = 1; kind <= 40; ++kind) {
    save(100, kind);
  }
  EXPECT_EQ(experts_.now.capacity_bytes, kRoom - 40 * kMiB);
  decode(3, 0.5);
  EXPECT_EQ(experts_.now.capacity_bytes, kRoom);
}

TEST_F(MemorySplitTest, ThePoolsSparesAreWithheldFromExperts) {
  start(0.01);
  pool_.take_recurrent().reset();
  split_->fit_experts();
  EXPECT_EQ(experts_.now.capacity_bytes, kRoom - kMiB);
}

TEST_F(MemorySplitTest, AStateStaysUntilItHasCostAQuarterOfTheTimeThatItSaves) {
  start(0.01);
  save(105, 1);
  save(205, 2);
  decode(10, 0.1);
  EXPECT_EQ(states(), 2U);
  decode(1, 0.1);
  EXPECT_EQ(states(), 1U);
  // A disk that is ten times as fast.
  decode(90, 0.01);
  EXPECT_EQ(states(), 1U);
  decode(10, 0.01);
  EXPECT_EQ(states(), 0U);
  EXPECT_EQ(split_->status().states_given_up, 2U);
}

TEST_F(MemorySplitTest, SlowerPromptsKeepStatesLonger) {
  start(0.1);
  save(105, 1);
  decode(100, 0.1);
  EXPECT_EQ(states(), 1U);
  decode(10, 0.1);
  EXPECT_EQ(states(), 0U);
}

TEST_F(MemorySplitTest, StatesStayWhileMoreExpertsWouldSpareNoRead) {
  start(0.01);
  save(100, 1);
  decode(1000, 0.1, 0);
  EXPECT_EQ(states(), 1U);
}

TEST_F(MemorySplitTest, ReadsBetweenStepsCostNoRent) {
  start(0.01);
  save(100, 1);
  experts_.now.read_bytes += kMiB;
  experts_.now.read_seconds += 100;
  experts_.now.spared_per_byte += 100;
  split_->begin_step();
  decode(1, 0.1);
  EXPECT_EQ(states(), 1U);
}

TEST_F(MemorySplitTest, UsingAStateClearsItsRent) {
  start(0.01);
  save(105, 1);
  for (int turn = 0; turn < 5; ++turn) {
    decode(8, 0.1);
    ASSERT_EQ(states(), 1U);
    tiers_.memory().begin_turn("", counting_tokens(200), 105, 0);
  }
}

TEST_F(MemorySplitTest, StatesGoSoonerWhileNoRequestWantsAnyAndStayAgainWhenSomeDo) {
  start(0.01);
  look_up(9, 0);
  save(105, 1);
  decode(2, 0.1);
  EXPECT_EQ(states(), 0U);
  look_up(2, 1000);
  save(105, 1);
  // Two thirds of the recent tokens were wanted again.
  decode(6, 0.1);
  EXPECT_EQ(states(), 1U);
  decode(2, 0.1);
  EXPECT_EQ(states(), 0U);
}

TEST_F(MemorySplitTest, WhatARunningRequestHoldsTooCostsNothing) {
  start(0.01);
  save(100, 1);
  const Lookup running = tiers_.memory().find("", counting_tokens(200));
  decode(100, 0.1);
  EXPECT_EQ(states(), 1U);
}

TEST_F(MemorySplitTest, APinnedSplitNeverMoves) {
  experts_.set_capacity(7);
  start(0.01, {.streams_experts = true, .pinned_expert_bytes = 7});
  save(100, 1);
  decode(100, 0.1);
  EXPECT_EQ(states(), 1U);
  EXPECT_EQ(experts_.now.capacity_bytes, 7U);
}

TEST(Rent, AStateOwesForPagesThatItSharedWithAnAbandonedLongerOne) {
  for (const bool is_revisited : {false, true}) {
    PagePool pool{CacheLayout(paged_program().state)};
    StateTiers tiers(pool, {}, kContext, nullptr);
    {
      const SequenceState first = tiers.allocate(counting_tokens(kPageTokens), {});
      tiers.save("", first, StateRole::kOrdinary);
      tiers.save("", tiers.allocate(counting_tokens(2 * kPageTokens), first), StateRole::kOrdinary);
    }
    // A page then costs the tokens that it holds.
    const double break_even = 2.0 * kPageTokens / static_cast<double>(pool.used_bytes());
    EXPECT_EQ(tiers.memory().charge_rent(1.1 * break_even), 1U);
    if (is_revisited) {
      tiers.memory().begin_turn("", counting_tokens(kPageTokens + 1), 0, 0);
    }
    EXPECT_EQ(tiers.memory().charge_rent(0.1 * break_even), is_revisited ? 0U : 1U);
  }
}

// Its disk is so slow that no state is worth one step's rent.
class SlowDiskBackend final : public AlphabetBackend, public ExpertStreamer {
 public:
  using AlphabetBackend::AlphabetBackend;
  ExpertMemory* expert_memory() const override { return &experts_; }

 private:
  class Experts final : public ExpertMemory {
   public:
    ExpertCounters counters() const override {
      ++now_.read_bytes;
      now_.read_seconds += 1000;
      ++now_.spared_per_byte;
      return now_;
    }
    void set_capacity(std::size_t /*bytes*/) noexcept override {}

   private:
    mutable ExpertCounters now_;
  };

  mutable Experts experts_;
};

class RentTest : public SchedulerTest {
 protected:
  RentTest() {
    scheduler.emplace(slow_, EngineOptions{.parallel = 1, .streams_experts = true}, nullptr);
  }
  ~RentTest() override { scheduler.reset(); }

 private:
  SlowDiskBackend slow_{program};
};

TEST_F(RentTest, AStateThatAWaitingRequestNeedsPaysNone) {
  const Generation wanted = submit(text("aaa"), 1);
  const Generation unwanted = submit(text("bbb"), 1);
  const Generation ahead = submit(text("x"), 20);
  Generation waiting = submit(text("aaac"), 1);
  run_until_idle();
  Generation late = submit(text("bbbc"), 1);
  run_until_idle();
  EXPECT_EQ(waiting.finish().timings.cached_tokens, 299);
  EXPECT_EQ(late.finish().timings.cached_tokens, 0);
}

TEST(StreamedExpertsInAnEngine, AShortFileFailsOnlyTheRequestsThatNeedWhatIsGone) {
  const TemporaryFolder folder;
  ModelRecipe recipe = tiny_recipe("qwen35moe");
  recipe.experts = 32;
  write_generated_model(recipe, folder / "model.gguf");
  const ModelFile file(folder / "model.gguf");
  const Program program = load_program(file);
  const Tokenizer tokenizer(file.metadata());
  const auto backend = make_cpu_backend(program, {1, "", 0});
  Engine engine(*backend, tokenizer, {.prefix = {.bytes = 0}, .streams_experts = true});
  const auto request_of = [](std::size_t prompt_tokens) {
    Request request;
    request.prompt = counting_tokens(prompt_tokens);
    request.sampling.seed = 1;
    request.sampling.ignore_eos = true;
    request.max_tokens = 3;
    request.top_logprobs = 3;
    return request;
  };
  const Answer before = engine.submit(request_of(1)).finish();
  ASSERT_FALSE(before.logprobs.empty());

  std::filesystem::resize_file(file.path(), file.size_bytes() / 2);
  std::vector<Generation> together = engine.submit_all({request_of(1), request_of(60)});
  EXPECT_EQ(together[0].finish().logprobs, before.logprobs);
  EXPECT_THAT([&] { together[1].finish(); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("it shrank while in use")));
}

}  // namespace
}  // namespace cairn
