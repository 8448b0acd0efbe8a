#include <gmock/gmock.h>

#include <filesystem>
#include <limits>

#include "cpu/cpu_memory.h"
#include "oracle/logits.h"
#include "prefix/made_up_states.h"
#include "program/expert_memory.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

constexpr std::size_t kRoomForAll = std::numeric_limits<std::size_t>::max();

struct ExpertModel {
  explicit ExpertModel(const ModelRecipe& recipe) : file(written(recipe)) {}

  std::filesystem::path written(const ModelRecipe& recipe) const {
    write_generated_model(recipe, folder / "model.gguf");
    return folder / "model.gguf";
  }
  std::unique_ptr<Backend> streaming(std::size_t bytes, std::size_t threads = 1) const {
    return make_cpu_backend(program, {threads, "", bytes});
  }

  TemporaryFolder folder;
  ModelFile file;
  Program program = load_program(file);
  ExpertFootprint footprint = expert_footprint(program, {});
};

// More experts than the transit buffers hold.
ModelRecipe with_many_experts(const char* architecture, ggml_type type = GGML_TYPE_Q8_0) {
  ModelRecipe recipe = tiny_recipe(architecture);
  recipe.experts = 32;
  recipe.used_experts = 3;
  recipe.weight_type = type;
  return recipe;
}

ExpertCounters counters_of(const Backend& backend) {
  return streamed_experts(backend)->counters();
}

void expect_the_resident_bits(const ModelRecipe& recipe) {
  const ExpertModel model(recipe);
  const std::vector<Token> tokens = random_tokens(40, 300);
  const auto resident = make_cpu_backend(model.program, {1, ""});
  EXPECT_EQ(streamed_experts(*resident), nullptr);
  const LogitRows truth = run_tokens(*resident, tokens);
  std::size_t threads = 0;
  for (const std::size_t bytes : {std::size_t{0}, model.footprint.bytes / 3, kRoomForAll}) {
    const auto backend = model.streaming(bytes, ++threads);
    for (const std::size_t step : {1, 40, 7}) {
      EXPECT_TRUE(run_tokens(*backend, tokens, step) == truth) << bytes << " " << step;
    }
    const ExpertCounters counters = counters_of(*backend);
    EXPECT_LE(counters.bytes, bytes);
    EXPECT_GT(counters.misses, 0U);
    EXPECT_EQ(counters.hits > 0, bytes > 0);
  }
}

TEST(StreamedExperts, GiveTheResidentBitsInEveryArchitecture) {
  for (const char* architecture : {"qwen3moe", "qwen35moe", "qwen4exp", "gemma4-moe"}) {
    SCOPED_TRACE(architecture);
    expect_the_resident_bits(with_many_experts(architecture));
  }
}

TEST(StreamedExperts, GiveTheResidentBitsForFloatsAndForLayersOfUnequalTypes) {
  expect_the_resident_bits(with_many_experts("qwen3moe", GGML_TYPE_F16));
  ModelRecipe mixed = with_many_experts("qwen3moe");
  mixed.width = 256;
  mixed.distinct_rows = 64;
  mixed.quantization = "Q4_K_M";
  expect_the_resident_bits(mixed);
}

TEST(StreamedExperts, GiveTheResidentBitsWhenAMatrixIsReadInPieces) {
  ModelRecipe recipe = tiny_recipe("qwen3moe");
  recipe.layers = 1;
  recipe.experts = 3;
  recipe.used_experts = 1;
  recipe.expert_width = 2848;
  expect_the_resident_bits(recipe);
}

TEST(StreamedExperts, AreReadAtMostOnceAStep) {
  const ExpertModel model(with_many_experts("qwen3moe", GGML_TYPE_F32));
  const auto backend = model.streaming(0);
  run_tokens(*backend, random_tokens(300, 300), 300);
  const ExpertCounters counters = counters_of(*backend);
  EXPECT_GT(counters.misses, counters.experts * 3 / 4);
  EXPECT_LE(counters.misses, counters.experts);
  EXPECT_EQ(counters.read_bytes,
            counters.misses * (model.footprint.resident_bytes / counters.experts));
}

TEST(StreamedExperts, ThatDecodingUsesOutlastALongPrompt) {
  const ExpertModel model(with_many_experts("qwen3moe"));
  const auto backend = model.streaming(model.footprint.bytes / 4);
  const auto misses_of_an_answer = [&] {
    const std::size_t before = counters_of(*backend).misses;
    run_tokens(*backend, random_tokens(2, 300), 1);
    return counters_of(*backend).misses - before;
  };
  EXPECT_GT(misses_of_an_answer(), 0U);
  EXPECT_EQ(misses_of_an_answer(), 0U);
  run_tokens(*backend, random_tokens(2048, 300, 2), 128);
  EXPECT_EQ(misses_of_an_answer(), 0U);
}

TEST(StreamedExperts, GiveWayToThoseThatDecodingTurnsTo) {
  const ExpertModel model(with_many_experts("qwen3moe"));
  // Room for one token's.
  const auto backend = model.streaming(model.footprint.bytes / 32 * 3);
  const auto misses_after = [&](Token token, std::size_t repeats) {
    std::size_t before = 0;
    for (std::size_t repeat = 0; repeat < repeats; ++repeat) {
      before = counters_of(*backend).misses;
      run_tokens(*backend, std::vector{token});
    }
    return counters_of(*backend).misses - before;
  };
  EXPECT_EQ(misses_after(1, 5), 0U);
  EXPECT_EQ(counters_of(*backend).spared_per_byte, 0);
  EXPECT_GT(misses_after(2, 3), 0U);
  EXPECT_GT(counters_of(*backend).spared_per_byte, 0);
  EXPECT_EQ(misses_after(2, 6), 0U);
}

TEST(StreamedExperts, LeaveAtOnceWhenTheCapacityFalls) {
  const ExpertModel model(with_many_experts("qwen3moe"));
  const auto backend = model.streaming(kRoomForAll);
  run_tokens(*backend, random_tokens(100, 300));
  ASSERT_GT(counters_of(*backend).kept, 16U);
  streamed_experts(*backend)->set_capacity(model.footprint.bytes / 4 + 1);
  EXPECT_EQ(counters_of(*backend).bytes, model.footprint.bytes / 4);
  EXPECT_EQ(counters_of(*backend).kept, 16U);
}

TEST(StreamedExperts, FailAStepWithoutChangingItsSequenceWhileTheFileIsShort) {
  // It has every kind of recurrent state.
  const ExpertModel model(with_many_experts("qwen4exp", GGML_TYPE_F32));
  const std::vector<Token> tokens = random_tokens(30, 300);
  const LogitRows truth = run_tokens(*make_cpu_backend(model.program, {1, ""}), tokens);
  const auto backend = model.streaming(kRoomForAll, 2);
  PagePool pool{CacheLayout(model.program.state)};
  SequenceState state;
  const auto append = [&](std::size_t count) {
    Step step(pool);
    step.add(state, std::span(tokens).subspan(state.length(), count), Logits::kLast);
    const std::span<const float> logits = backend->run(std::move(step))[0];
    return std::vector(logits.begin(), logits.end());
  };
  run_tokens(*backend, std::span(tokens).first(2));
  append(2);
  const std::string before = contents_of(pool.layout(), state);
  const std::string whole = read_whole(model.file.path());

  std::filesystem::resize_file(model.file.path(), whole.size() / 2);
  EXPECT_THAT([&] { append(28); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("it shrank while in use")));
  EXPECT_TRUE(contents_of(pool.layout(), state) == before);
  EXPECT_TRUE(run_tokens(*backend, std::span(tokens).first(2)).back() == truth[1]);

  std::ofstream(model.file.path(), std::ios::binary) << whole;
  EXPECT_TRUE(append(28) == truth.back());
}

}  // namespace
}  // namespace cairn
