// Model drafters under the engine's verifier, with the profit controller off.

#include "engine/engine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>

#include "draft/drafter.h"
#include "draft/model_drafter.h"
#include "drafters/cases/generated_pair.h"
#include "drafters/counting_models.h"
#include "oracle/logits.h"

namespace cairn {
namespace {

constexpr std::size_t kAnswerTokens = 24;
constexpr std::size_t kDepth = 4;
constexpr LayerTypes kKvarn4 = {CacheType::kKvarn4, CacheType::kKvarn4};

using Tokens = std::vector<Token>;

struct Observed {
  Tokens tokens;
  Tokens drafts;
};

// Notes what a drafter proposes. A random one is never right, so to have drafts accepted too, it
// then overwrites a varying number of them with the true continuation.
class Prompter final : public Drafter {
 public:
  Prompter(std::unique_ptr<Drafter> inner, const std::vector<Tokens>& truths,
           std::vector<Observed>& observed)
      : inner_(std::move(inner)), truths_(&truths), observed_(&observed) {}

  std::string_view name() const override { return inner_->name(); }
  std::size_t most_tokens() const override { return inner_->most_tokens(); }
  bool is_free() const override { return false; }

  void propose(std::span<Proposal> proposals) override {
    inner_->propose(proposals);
    for (Proposal& proposal : proposals) {
      const std::span<const Token> tokens = proposal.subject.tokens;
      observed_->push_back({{tokens.begin(), tokens.end()}, proposal.tokens});
      const Tokens& truth = *std::ranges::find_if(*truths_, [&](const Tokens& whole) {
        return whole.size() > tokens.size() &&
               std::equal(tokens.begin(), tokens.end(), whole.begin());
      });
      std::copy_n(&truth[tokens.size()],
                  std::min({tokens.size() / 3 % (kDepth + 1), proposal.tokens.size(),
                            truth.size() - tokens.size()}),
                  proposal.tokens.begin());
    }
  }

 private:
  std::unique_ptr<Drafter> inner_;
  const std::vector<Tokens>* truths_;
  std::vector<Observed>* observed_;
};

Request request_for(Tokens prompt, float temperature) {
  Request request;
  request.prompt = std::move(prompt);
  request.sampling.seed = 5;
  request.sampling.temperature = temperature;
  request.sampling.ignore_eos = true;
  request.max_tokens = kAnswerTokens;
  request.top_logprobs = 3;
  return request;
}

EngineOptions drafting_with(MakeDrafter drafter, const CacheSettings& cache = {}) {
  EngineOptions options = {.step_rows = 100, .cache = cache};
  options.drafting.drafters = {std::move(drafter)};
  options.drafting.profit.enabled = false;
  return options;
}

class ModelDrafterTest : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  // The answers cross the edges of the first and second pages. The last request resumes the first.
  void expect_plain_answers_and_cold_drafts(const CacheSettings& cache) {
    const Program plain = load_program(target);
    const auto plain_backend = make_cpu_backend(plain, {1, ""});
    std::vector<Request> requests = {
        request_for(random_tokens(245, 256, 1), 0), request_for(random_tokens(117, 256, 2), 0.9F),
        request_for(random_tokens(1, 256, 3), 0.9F), request_for({}, 0)};
    std::vector<Answer> expected;
    std::vector<Tokens> truths;
    for (Request& request : requests) {
      if (request.prompt.empty()) {
        request.prompt = truths.front();
      }
      expected.push_back(
          Engine(*plain_backend, tokenizer, {.cache = cache}).submit(request).finish());
      Tokens& truth = truths.emplace_back(request.prompt);
      truth.insert(truth.end(), expected.back().tokens.begin(), expected.back().tokens.end());
    }

    const DraftingModel model =
        attach(shape, target.path(), generated_drafter(shape, target).write(folder / "drafter"));
    std::vector<Observed> observed;
    const auto prompted = [&](Backend& backend, PagePool& pool) {
      return std::make_unique<Prompter>(model_drafter(model.attached, kDepth, 0)(backend, pool),
                                        truths, observed);
    };
    const std::vector<Answer> answers = answer(model, drafting_with(prompted, cache), requests);

    for (std::size_t index = 0; index < answers.size(); ++index) {
      EXPECT_EQ(answers[index].tokens, expected[index].tokens);
      EXPECT_EQ(answers[index].logprobs, expected[index].logprobs);
      EXPECT_GT(answers[index].timings.accepted_tokens, 0);
      EXPECT_GT(answers[index].timings.drafted_tokens, answers[index].timings.accepted_tokens);
    }
    EXPECT_GE(answers.back().timings.cached_tokens, requests.front().prompt.size());
    for (std::size_t index = 0; index < observed.size(); index += 3) {
      const auto& [tokens, drafts] = observed[index];
      EXPECT_EQ(model.draft(tokens, drafts.size(), 0, cache).tokens, drafts) << tokens.size();
    }
  }

  // All but the last run together.
  std::vector<Answer> answer(const DraftingModel& model, const EngineOptions& options,
                             const std::vector<Request>& requests) {
    Engine engine(*model.backend, tokenizer, options);
    std::vector<Generation> generations;
    for (std::size_t index = 0; index + 1 < requests.size(); ++index) {
      generations.push_back(engine.submit(requests[index]));
    }
    std::vector<Answer> answers;
    answers.reserve(requests.size());
    for (Generation& generation : generations) {
      answers.push_back(generation.finish());
    }
    answers.push_back(engine.submit(requests.back()).finish());
    return answers;
  }

  TemporaryFolder folder;
  std::string shape = std::get<1>(GetParam());
  ModelFile target{write_target(std::get<0>(GetParam()), folder / "target")};
  Tokenizer tokenizer{target.metadata()};
};

TEST_P(ModelDrafterTest, ChangesNoAnswerAndDraftsAsIfColdWithF16) {
  expect_plain_answers_and_cold_drafts({});
}

TEST_P(ModelDrafterTest, ChangesNoAnswerAndDraftsAsIfColdWithKvarn) {
  expect_plain_answers_and_cold_drafts({.layers = {kKvarn4}, .draft_types = kKvarn4});
}

TEST_P(ModelDrafterTest, ChangesNoAnswerWhenOnlyOneCacheIsKvarn) {
  const bool targets = std::get<0>(GetParam()) != "llama";
  expect_plain_answers_and_cold_drafts({.layers = {targets ? kKvarn4 : LayerTypes()},
                                        .draft_types = targets ? LayerTypes() : kKvarn4});
}

TEST_P(ModelDrafterTest, OneThatAgreesWithItsTargetIsAlwaysAccepted) {
  const ModelFile counting(counting_target(target).write(folder / "counting"));
  const DraftingModel model =
      attach(shape, counting.path(), counting_drafter(shape, counting).write(folder / "drafter"));
  Tokens prompt(120);
  for (std::size_t index = 0; index < prompt.size(); ++index) {
    prompt[index] = static_cast<Token>(index % kCountingCycle);
  }
  const EngineOptions options = drafting_with(model_drafter(model.attached, {}, 0));
  const Timings timings = answer(model, options, {request_for(prompt, 0)}).front().timings;
  EXPECT_GE(timings.drafted_tokens, kAnswerTokens * 2 / 3);
  EXPECT_EQ(timings.accepted_tokens, timings.drafted_tokens);
}

INSTANTIATE_TEST_SUITE_P(
    DenseAndHybrid, ModelDrafterTest,
    testing::Values(std::tuple("qwen35", "mtp"), std::tuple("qwen35moe", "mtp-sidecar"),
                    std::tuple("qwen4exp", "mtp"), std::tuple("qwen4exp", "mtp-sidecar"),
                    std::tuple("gemma4", "assistant"), std::tuple("llama", "eagle3"),
                    std::tuple("qwen35", "eagle3"), std::tuple("llama", "dflash"),
                    std::tuple("qwen35", "dflash-windows"), std::tuple("gemma4", "dflash"),
                    std::tuple("llama", "dflash2"), std::tuple("qwen35", "dflash2"),
                    std::tuple("llama", "dspark"), std::tuple("qwen35", "dspark")));

}  // namespace
}  // namespace cairn
