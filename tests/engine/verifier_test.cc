#include <gmock/gmock.h>

#include "engine/scheduler_fixture.h"

namespace cairn {
namespace {

using testing::ElementsAre;
using Propose = std::function<std::string(char last)>;

class ScriptedDrafter final : public Drafter {
 public:
  explicit ScriptedDrafter(Propose script) : script_(std::move(script)) {}

  std::string_view name() const override { return "scripted"; }
  std::size_t most_tokens() const override { return 8; }
  bool is_free() const override { return true; }
  void propose(std::span<Proposal> proposals) override {
    for (Proposal& proposal : proposals) {
      const std::string text = script_(static_cast<char>(proposal.subject.tokens.back()));
      proposal.tokens.assign(text.begin(), text.end());
    }
  }

 private:
  Propose script_;
};

// `right` letters that the model would choose, and then `rest`.
Propose letters(int right, const std::string& rest = "") {
  return [=](char last) {
    std::string text;
    for (int index = 1; index <= right; ++index) {
      text += static_cast<char>('a' + (last - 'a' + index) % 26);
    }
    return text + rest;
  };
}

class Verifier : public SchedulerTest {
 protected:
  void start_with(const Propose& script, EngineOptions options = {}) {
    options.drafting.drafters = {
        [=](Backend&, PagePool&) { return std::make_unique<ScriptedDrafter>(script); }};
    options.drafting.profit.enabled = false;
    start(options);
  }

  Answer answer(Request request) {
    request.prompt = {'a'};
    Generation generation = submit(std::move(request));
    run_until_idle();
    return generation.finish();
  }

  Answer answer(std::size_t max_tokens) {
    Request request;
    request.max_tokens = max_tokens;
    return answer(request);
  }
};

TEST_F(Verifier, KeepsTheDraftsBeforeTheFirstWrongOneAndCountsThem) {
  start_with(letters(2, "00"));
  const Answer result = answer(10);
  EXPECT_EQ(result.text, "bcdefghijk");
  // The last step drafts only what the limit leaves room for.
  EXPECT_THAT(backend.steps, ElementsAre(Rows{1}, Rows{5}, Rows{5}, Rows{3}));
  EXPECT_EQ(result.timings.drafted_tokens, 10);
  EXPECT_EQ(result.timings.accepted_tokens, 6);
  const EngineStatus status = scheduler->status();
  EXPECT_EQ(status.drafts, 3);
  EXPECT_EQ(status.generated_tokens, 10);
  EXPECT_EQ(status.prompt_tokens, 1);
  EXPECT_THAT(std::span(status.accepted_by_position).first(3), ElementsAre(3, 3, 0));
}

TEST_F(Verifier, EndsAtAStopStringInsideADraftAndCachesNothingBeyondIt) {
  start_with(letters(8));
  Request request;
  request.stop_strings = {"ef"};
  const Answer result = answer(request);
  EXPECT_EQ(result.text, "bcd");
  EXPECT_EQ(result.timings.generated_tokens, 5);
  Generation next = submit("abcdefghij", 1);
  run_until_idle();
  EXPECT_EQ(next.finish().timings.cached_tokens, 5);
}

TEST_F(Verifier, RejectsDraftsThatAGrammarForbids) {
  start_with(letters(8));
  Request request;
  request.sampling.grammar = R"(root ::= "bcdxyz")";
  request.sampling.temperature = 0;
  EXPECT_EQ(answer(request).text, "bcdxyz");
}

TEST_F(Verifier, HonoursARequestsOwnLimitAndTheLeastLength) {
  EngineOptions options;
  options.drafting.least_tokens = 2;
  start_with(letters(8), options);
  Request request;
  request.max_tokens = 6;
  request.most_drafts = 2;
  EXPECT_EQ(answer(request).text, "bcdefg");
  EXPECT_THAT(backend.steps, ElementsAre(Rows{1}, Rows{3}, Rows{1}, Rows{1}));
}

TEST_F(Verifier, SharesAStepsRowsAmongRequests) {
  start_with(letters(8), {.step_rows = 8});
  Generation first = submit("a", 5);
  Generation second = submit("n", 5);
  run_until_idle();
  EXPECT_EQ(first.finish().text, "bcdef");
  EXPECT_EQ(second.finish().text, "opqrs");
  EXPECT_THAT(backend.steps, ElementsAre(Rows{1, 1}, Rows{4, 4}));
}

TEST_F(Verifier, StopsADraftShortOfACheckpoint) {
  EngineOptions options;
  options.prefix.checkpoint_tokens = 6;
  start_with(letters(8), options);
  EXPECT_EQ(answer(8).text, "bcdefghi");
  EXPECT_THAT(backend.steps, ElementsAre(Rows{1}, Rows{4}, Rows{1}, Rows{2}));
}

TEST_F(Verifier, NeverFailsARequestForItsDraftersFault) {
  const Propose throws = [](char) -> std::string { fail(ErrorCode::kOutOfMemory, "on cue"); };
  for (const Propose& script :
       {throws, letters(1, {kFailsTheStep}), letters(1, {kYieldsNan}), letters(1, "\xff")}) {
    start_with(script);
    EXPECT_EQ(answer(6).text, "bcdefg");
  }
}

}  // namespace
}  // namespace cairn
