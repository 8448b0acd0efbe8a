// Without a model a run is so short that every allocation on the heap can be made to fail.

#include "draft/ngram/context_drafters.h"
#include "engine/scheduler_fixture.h"
#include "faults/answers.h"
#include "prefix/made_up_states.h"

namespace cairn {
namespace {

TEST(SchedulerFaults, FailOneRequestAtMost) {
  Program program = paged_program();
  program.state.recurrent_floats = {16};
  const Tokenizer tokenizer = generated_tokenizer();
  AlphabetBackend backend(program);
  EngineOptions options = {.context = 2 * kPageTokens, .parallel = 3};

  std::vector<Question> questions;
  {
    Engine cold(backend, tokenizer, options);
    // The first two part late, and so outgrow the memory that they shared.
    const std::string trunk = "abcdefghijklm" + std::string(110, 'x');
    for (const std::string& prompt : {trunk + "a", trunk + "bc", std::string("klm"), trunk}) {
      Request request;
      request.prompt.assign(prompt.begin(), prompt.end());
      request.max_tokens = 7;
      request.top_logprobs = 1;
      request.cache.trunk = prompt == trunk ? std::optional<std::size_t>(50) : std::nullopt;
      questions.push_back(with_cold_answer(cold, request));
    }
  }
  options.cache_bytes = options.bytes_needed(program.state) * 2;
  options.drafting.drafters = {[&](Backend&, PagePool&) {
    return make_context_drafter(ContextMode::kSimple, {1, 2}, options.context);
  }};
  options.drafting.profit.enabled = false;

  try_each_fault(Call::kHeap, [&](const Fault& fault) {
    backend.steps.clear();
    Engine engine(backend, tokenizer, options);
    EXPECT_LE(ask_together(engine, questions, fault), fault.lasts() ? questions.size() : 1);
    const EngineStatus status = status_when_idle(engine);
    EXPECT_LE(status.used_bytes, status.prefix.bytes);
    if (fault.is_harmless()) {
      EXPECT_GT(status.parked, 0);
      EXPECT_GT(status.accepted_tokens, 0);
    }
  });
}

TEST(PrefixCacheFaults, LeaveTheTreeSoundAndItsCountsRight) {
  PagePool pool{CacheLayout({{{1, 32}}, {5}})};
  std::vector<SequenceState> states;
  for (const std::size_t length : {300U, 140U, 200U, 20U}) {
    std::vector<Token> tokens = counting_tokens(length);
    tokens.back() = length == 140 ? tokens.back() : 255;
    states.push_back(made_up_state(pool, tokens));
  }
  const std::string salt(40, 's');

  try_each_fault(Call::kHeap, [&](const Fault& fault) {
    PrefixCache cache(pool.layout(), 2 * states[0].bytes(), 1);
    for (const SequenceState& state : states) {
      fault.retrying([&] {
        const auto turn = cache.begin_turn(salt, state.tokens(), 0, 0);
        cache.publish(salt, state, StateRole::kOrdinary, turn);
      });
      EXPECT_EQ(cache.find(salt, state.tokens()).state.length(), state.length());
    }
    for (const SequenceState& state : states) {
      fault.retrying([&] { cache.erase_along(salt, state.tokens()); });
    }
    PrefixCounters counters;
    cache.count(counters);
    EXPECT_GT(counters.evictions, 0);
    EXPECT_EQ(counters.entries + counters.bytes, 0);
    EXPECT_EQ(cache.find(salt, states[0].tokens()).common, 0);
  });
}

}  // namespace
}  // namespace cairn
