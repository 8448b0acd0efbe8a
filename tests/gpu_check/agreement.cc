#include "gpu_check/agreement.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "gpu/gpu_backend.h"
#include "gpu_check/check_model.h"
#include "oracle/logits.h"

namespace cairn {
namespace {

// Past KVarN's sink and tail, so that queries read records.
constexpr std::size_t kPromptTokens = 400;
constexpr std::size_t kDecodeTokens = 8;
constexpr std::size_t kStepRows = 128;

struct Family {
  const char* name;
  const char* architecture;
  CacheType quick_cache;
};
constexpr std::array<Family, 4> kFamilies = {{{"dense", "qwen3", CacheType::kKvarn4},
                                              {"hybrid", "qwen35", CacheType::kF16},
                                              {"experts", "qwen3moe", CacheType::kF16},
                                              {"windows", "gemma3", CacheType::kKvarn4}}};

ModelRecipe recipe_of(const Family& family) {
  ModelRecipe recipe = tiny_recipe(family.architecture);
  recipe.heads = 4;
  recipe.kv_heads = 2;
  recipe.head_size = 64;
  recipe.weight_type = GGML_TYPE_Q8_0;
  return recipe;
}

// Devices run many rows and few with different kernels.
struct Answers {
  LogitRows prefill;
  LogitRows decode;
};

void append(const StepLogits& logits, LogitRows& rows) {
  for (std::size_t row = 0; row < logits.size(); ++row) {
    rows.emplace_back(logits[row].begin(), logits[row].end());
  }
}

// A prompt, and then two forks of it that decode side by side.
Answers answer(Backend& backend, PagePool& pool) {
  const std::vector<Token> tokens =
      random_tokens(kPromptTokens + 2 * kDecodeTokens, backend.program().vocabulary_size);
  const std::span<const Token> all(tokens);
  Answers answers;
  SequenceState state;
  while (state.length() < kPromptTokens) {
    Step step(pool);
    const std::size_t rows = std::min(kStepRows, kPromptTokens - state.length());
    step.add(state, all.subspan(state.length(), rows), Logits::kAll);
    append(backend.run(std::move(step)), answers.prefill);
  }
  SequenceState fork = state;
  for (std::size_t next = kPromptTokens; next < tokens.size(); next += 2) {
    Step step(pool);
    step.add(state, all.subspan(next, 1), Logits::kLast);
    step.add(fork, all.subspan(next + 1, 1), Logits::kLast);
    append(backend.run(std::move(step)), answers.decode);
  }
  return answers;
}

bool agrees(const CheckModel& model, const Device& device, CacheType cache, double limit) {
  constexpr std::size_t kContext = 1024;
  PagePool pool(CacheLayout(model.program.state, cache_of(cache), kContext));
  const Answers truth = answer(*make_cpu_backend(model.program), pool);
  const auto backend = make_gpu_backend(model.program, pool.layout(), model.wholly_on(device),
                                        {.step_rows = kStepRows,
                                         .outputs = kStepRows,
                                         .context = kContext,
                                         .cache_tokens = 2 * kContext,
                                         .sequences = 2});
  const Answers found = answer(*backend, pool);
  if (device_graph_runs(*backend) == 0) {
    fail(ErrorCode::kUnsupported, "the device did no work");
  }
  const double prefill = mean_divergence(truth.prefill, found.prefill);
  const double decode = mean_divergence(truth.decode, found.decode);
  const bool within = prefill <= limit && decode <= limit;  // Which no NaN is.
  fmt::print("{:>10.1e}{:>10.1e}  {}\n", prefill, decode, within ? "ok" : "DISAGREES");
  return within;
}

}  // namespace

bool check_agreement(const Device& device, double limit, bool quick) {
  fmt::print("\nMean KL divergence from the CPU (limit {:g})\n", limit);
  fmt::print("{:<9}{:<7}{:>10}{:>10}\n", "model", "cache", "prefill", "decode");
  bool all_agree = true;
  for (const Family& family : kFamilies) {
    const CheckModel model(recipe_of(family));
    for (const CacheType cache : {CacheType::kF16, CacheType::kKvarn4}) {
      if (quick && cache != family.quick_cache) {
        continue;
      }
      fmt::print("{:<9}{:<7}", family.name, describe(cache).name);
      try {
        all_agree &= agrees(model, device, cache, limit);
      } catch (const Error& error) {
        fmt::print("FAILS: {}\n", error.what());
        all_agree = false;
      }
    }
  }
  return all_agree;
}

}  // namespace cairn
