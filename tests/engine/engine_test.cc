// The engine on the real CPU back end: whatever it does with a request, the answer has the bits
// that it has alone.

#include "engine/engine.h"

#include <gtest/gtest.h>

#include <random>

#include "cpu/cpu_backend.h"
#include "models/registry.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

std::filesystem::path write_tiny_model(const std::string& architecture,
                                       const TemporaryFolder& folder) {
  write_generated_model(tiny_recipe(architecture), folder / "model.gguf");
  return folder / "model.gguf";
}

Request random_request(std::size_t prompt_tokens, std::size_t max_tokens) {
  std::mt19937 random(prompt_tokens);
  Request request;
  for (std::size_t i = 0; i < prompt_tokens; ++i) {
    request.prompt.push_back(static_cast<Token>(random() % 256));
  }
  request.sampling.seed = random();
  request.sampling.repeat_penalty = 1.2F;
  request.sampling.ignore_eos = true;
  request.max_tokens = max_tokens;
  request.top_logprobs = 3;
  return request;
}

class EngineTest : public testing::TestWithParam<std::string> {
 protected:
  Answer answer_alone(Request request) {
    return Engine(*backend, tokenizer, {}).submit(std::move(request)).finish();
  }

  void expect_same_answers_as_alone(const EngineOptions& options) {
    std::vector<Request> requests;
    for (const std::size_t prompt_tokens : {120, 1, 110, 200, 127, 37}) {
      requests.push_back(random_request(prompt_tokens, 30));
    }
    std::vector<Answer> answers;
    {
      Engine engine(*backend, tokenizer, options);
      std::vector<Generation> generations;
      generations.reserve(requests.size());
      for (const Request& request : requests) {
        generations.push_back(engine.submit(request));
      }
      for (Generation& generation : generations) {
        answers.push_back(generation.finish());
      }
    }
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const Answer alone = answer_alone(requests[i]);
      ASSERT_EQ(alone.logprobs.size(), 30);
      EXPECT_EQ(answers[i].logprobs, alone.logprobs) << "request " << i;
      EXPECT_EQ(answers[i].text, alone.text);
    }
  }

  TemporaryFolder folder;
  ModelFile file{write_tiny_model(GetParam(), folder)};
  Program program = load_program(file);
  Tokenizer tokenizer{file.metadata()};
  std::unique_ptr<Backend> backend = make_cpu_backend(program, {1, ""});
};

TEST_P(EngineTest, ConcurrentRequestsGetTheBitsThatTheyGetAlone) {
  expect_same_answers_as_alone({.parallel = 4, .step_rows = 23});
}

TEST_P(EngineTest, ABudgetTooSmallForAllChangesNoAnswer) {
  const CacheLayout layout(program.state);
  expect_same_answers_as_alone(
      {.context = 256, .parallel = 6, .cache_bytes = 3 * layout.sequence_bytes(kPageTokens)});
}

TEST_P(EngineTest, AKeptPrefixIsNotReadAgainAndChangesNoAnswer) {
  Request first = random_request(150, 10);
  first.cache.hints.turn_end = 140;
  Request rewritten = first;
  rewritten.prompt[145] ^= 1;
  Request continued = rewritten;
  std::vector<Answer> answers;
  {
    Engine engine(*backend, tokenizer, {});
    EXPECT_EQ(engine.submit(first).finish().timings.cached_tokens, 0);
    answers.push_back(engine.submit(rewritten).finish());
    continued.prompt.insert(continued.prompt.end(), answers[0].tokens.begin(),
                            answers[0].tokens.end());
    answers.push_back(engine.submit(continued).finish());
    first.prompt[0] ^= 1;
    EXPECT_EQ(engine.submit(first).finish().timings.cached_tokens, 0);
  }
  EXPECT_EQ(answers[0].timings.cached_tokens, GetParam() == "llama" ? 145 : 140);
  EXPECT_EQ(answers[0].logprobs, answer_alone(rewritten).logprobs);
  EXPECT_EQ(answers[1].timings.cached_tokens, 159);
  EXPECT_EQ(answers[1].logprobs, answer_alone(continued).logprobs);
}

TEST_P(EngineTest, TheContextBoundsPromptsAndAnswers) {
  Engine engine(*backend, tokenizer, {.context = 20});
  EXPECT_THROW(engine.submit(random_request(20, 1)), ContextOverflow);
  EXPECT_THROW(engine.submit(random_request(0, 1)), Error);
  const Answer full = engine.submit(random_request(15, Request::kNoLimit)).finish();
  EXPECT_EQ(full.tokens.size(), 5);
  EXPECT_EQ(full.stop, StopReason::kContextFull);
  const Answer none = engine.submit(random_request(15, 0)).finish();
  EXPECT_TRUE(none.tokens.empty());
  EXPECT_EQ(none.stop, StopReason::kMaxTokens);
}

TEST_P(EngineTest, StoppingFailsTheRequestsThatRemain) {
  Generation endless = Engine(*backend, tokenizer, {.context = 1000000})
                           .submit(random_request(5, Request::kNoLimit));
  EXPECT_THROW(endless.finish(), Error);
}

INSTANTIATE_TEST_SUITE_P(DenseAndHybrid, EngineTest, testing::Values("llama", "qwen35"));

}  // namespace
}  // namespace cairn
