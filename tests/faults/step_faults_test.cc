// A step that fails must change nothing, though it advances recurrent state in place.

#include <gtest/gtest.h>

#include "cpu/cpu_backend.h"
#include "faults/fault.h"
#include "faults/narrow_model.h"
#include "prefix/made_up_states.h"

namespace cairn {
namespace {

void expect_a_step_whole_or_not_at_all(const NarrowModel& model, const CacheSettings& cache,
                                       Call call, const CpuOptions& options = {1, ""}) {
  const std::vector<Token> tokens = counting_tokens(2 * kPageTokens + 2);
  // They seal a page and open the next.
  const auto last = std::span(tokens).last(4);
  PagePool pool{CacheLayout(model.program.state, cache)};
  const auto append = [&](Backend& backend, SequenceState& state, std::span<const Token> more) {
    Step step(pool);
    step.add(state, more, Logits::kLast);
    backend.run(std::move(step));
  };
  const auto steady = make_cpu_backend(model.program, {1, ""});
  SequenceState trunk;
  append(*steady, trunk, std::span(tokens).first(tokens.size() - last.size() - 1));
  SequenceState whole;
  append(*steady, whole, tokens);

  try_each_fault(call, [&](const Fault& fault) {
    // After one token a fork has memory of its own, and a new back end has none yet.
    SequenceState state = trunk;
    append(*steady, state, std::span(tokens).subspan(trunk.length(), 1));
    const auto backend = make_cpu_backend(model.program, options);
    const std::string before = contents_of(pool.layout(), state);
    const std::size_t used = pool.used_bytes();
    fault.retrying([&] { append(*backend, state, last); },
                   [&] {
                     EXPECT_TRUE(contents_of(pool.layout(), state) == before);
                     EXPECT_EQ(pool.used_bytes(), used);
                   });
    EXPECT_TRUE(contents_of(pool.layout(), state) == contents_of(pool.layout(), whole));
  });
}

TEST(StepFaults, ChangeNoStateOfAModelWithADrafter) {
  const NarrowModel model("qwen35", true);
  for (const Call call : {Call::kHeap, Call::kPage, Call::kReadAt}) {
    expect_a_step_whole_or_not_at_all(model, {{{CacheType::kKvarn4, CacheType::kKvarn4}}}, call);
  }
}

TEST(StepFaults, ChangeNoStateWhileExpertsAreStreamed) {
  const NarrowModel model("qwen35moe", false);
  // Some are kept, and the others pass through.
  for (const Call call : {Call::kHeap, Call::kPage, Call::kReadAt}) {
    expect_a_step_whole_or_not_at_all(model, {}, call, {1, "", kMiB / 8});
  }
}

TEST(StepFaults, ChangeNoStateWhileThePublishedEncoderSeals) {
  expect_a_step_whole_or_not_at_all(
      NarrowModel("qwen35", false),
      {.layers = {{CacheType::kKvarn4, CacheType::kF16}}, .encoder = KvarnEncoder::kPublished},
      Call::kHeap);
}

}  // namespace
}  // namespace cairn
