// Quantised caches with tails, in the least memory that an engine accepts.

#include <gtest/gtest.h>

#include <random>

#include "cpu/cpu_backend.h"
#include "engine/engine.h"
#include "models/registry.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

using enum CacheType;

constexpr std::size_t kTightContext = 700;

std::filesystem::path write_hybrid_model(const TemporaryFolder& folder) {
  ModelRecipe recipe = tiny_recipe("qwen35");
  recipe.layers = 2;
  recipe.heads = 2;
  recipe.head_size = 64;
  write_generated_model(recipe, folder / "model.gguf");
  return folder / "model.gguf";
}

std::filesystem::path write_window_model(const TemporaryFolder& folder) {
  write_generated_model(tiny_recipe("gemma4-moe"), folder / "model.gguf");
  return folder / "model.gguf";
}

class TightBudgetTest : public testing::TestWithParam<CacheSettings> {
 protected:
  EngineOptions tightest(std::size_t step_rows) const {
    EngineOptions options = {.context = kTightContext, .step_rows = step_rows, .cache = GetParam()};
    options.cache_bytes = options.bytes_needed(program.state);
    return options;
  }

  // Every prompt extends the shorter ones, so kept states apply.
  static Request request_of(std::size_t prompt_tokens, std::optional<std::size_t> boundary) {
    std::mt19937 random(1);
    Request request;
    while (request.prompt.size() < prompt_tokens) {
      request.prompt.push_back(static_cast<Token>(random() % 256));
    }
    request.sampling.seed = 1;
    request.sampling.ignore_eos = true;
    request.max_tokens = 12;
    request.top_logprobs = 3;
    request.cache.hints.boundary = boundary;
    return request;
  }

  void expect_as_with_plenty(const std::vector<Answer>& answers) {
    Engine engine(*backend, tokenizer,
                  {.context = kTightContext, .cache = GetParam(), .prefix = {.bytes = 0}});
    for (const Answer& answer : answers) {
      const std::size_t prompt_tokens = answer.timings.prompt_tokens;
      ASSERT_FALSE(answer.logprobs.empty());
      EXPECT_EQ(answer.logprobs, engine.submit(request_of(prompt_tokens, {})).finish().logprobs)
          << "a prompt of " << prompt_tokens;
    }
  }

  TemporaryFolder folder;
  ModelFile file{GetParam().window_types ? write_window_model(folder) : write_hybrid_model(folder)};
  Program program = load_program(file);
  Tokenizer tokenizer{file.metadata()};
  std::unique_ptr<Backend> backend = make_cpu_backend(program, {1, ""});
};

TEST_P(TightBudgetTest, ConcurrentRequestsKeepTheirBits) {
  std::vector<Answer> answers;
  for (const std::size_t step_rows : {23, 300}) {
    Engine engine(*backend, tokenizer, tightest(step_rows));
    std::vector<Generation> generations;
    for (const std::size_t prompt_tokens : {122, 250, 1, 695, 380}) {
      generations.push_back(engine.submit(request_of(prompt_tokens, {})));
    }
    for (Generation& generation : generations) {
      answers.push_back(generation.finish());
    }
  }
  expect_as_with_plenty(answers);
}

TEST_P(TightBudgetTest, KeptStatesGiveWayAndChangeNoBits) {
  std::vector<Answer> answers;
  {
    Engine engine(*backend, tokenizer, tightest(23));
    for (const std::size_t prompt_tokens : {20, 250, 390, 695}) {
      answers.push_back(engine.submit(request_of(prompt_tokens, prompt_tokens * 3 / 4)).finish());
    }
  }
  EXPECT_GE(answers[1].timings.cached_tokens, 15);
  expect_as_with_plenty(answers);
}

INSTANTIATE_TEST_SUITE_P(
    Caches, TightBudgetTest,
    testing::Values(CacheSettings{.layers = {{kKvarn4, kKvarn3}}},
                    CacheSettings{.layers = {{kKvarn2, kKvarn2}}, .tail_tokens = 256},
                    CacheSettings{.layers = {{kKvarn4, kKvarn4}}, .tail_tokens = 1024},
                    CacheSettings{.layers = {{kQ80, kQ40}}, .tail_tokens = 1},
                    CacheSettings{.layers = {{kQ40, kQ40}}, .tail_tokens = 130, .sink = true},
                    CacheSettings{.window_types = {{kF16, kF16}}},
                    CacheSettings{.layers = {{kQ80, kQ80}}, .window_types = {{kKvarn4, kKvarn4}}}));

}  // namespace
}  // namespace cairn
