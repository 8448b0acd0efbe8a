#include "cpu/cpu_memory.h"

#include <gtest/gtest.h>
#include <malloc.h>

#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "models/registry.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

constexpr std::size_t kRows = 200;
constexpr std::size_t kOutputs = 12;
// The back end's own objects, and the small blocks that malloc keeps at hand.
constexpr std::size_t kSmallObjectBytes = std::size_t{32} << 10;

// What the kernel and malloc say that the process holds, whether touched or not. Under QEMU the
// maps are the program's own, while the totals in /proc/self/status are the emulator's.
std::size_t allocated_bytes() {
  std::size_t bytes = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-p ") != std::string::npos && !line.ends_with("[stack]")) {
      const std::size_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
      bytes += end - std::stoull(line, nullptr, 16);
    }
  }
  return bytes - mallinfo2().fordblks;
}

// Steps of random shapes on sequences that grow, and then the largest step.
void run_steps(Backend& backend, const CacheSettings& cache) {
  PagePool pool(CacheLayout(backend.program().state, cache, 4096));
  std::vector<SequenceState> states(kOutputs);
  const auto run = [&](std::size_t sequences, std::size_t rows) {
    Step step(pool);
    for (std::size_t index = 0; index < sequences; ++index) {
      step.add(states[index], std::vector<Token>(index == 0 ? rows - sequences + 1 : 1),
               Logits::kLast);
    }
    backend.run(std::move(step));
  };
  std::mt19937 random(1);
  for (int count = 0; count < 6; ++count) {
    const std::size_t sequences = 1 + random() % kOutputs;
    run(sequences, sequences + random() % (kRows - sequences));
  }
  run(1, 1);
  run(kOutputs, kOutputs);
  run(kOutputs, kRows);
}

TEST(CpuMemory, StepsOfAnyShapeAllocateWhatWasPlannedAndNoMore) {
  for (const char* architecture :
       {"llama", "qwen35", "qwen35moe", "qwen4exp", "gemma4", "gemma4-moe"}) {
    ModelRecipe recipe = tiny_recipe(architecture);
    recipe.head_size = 64;
    recipe.vocabulary_size = 2000;
    recipe.weight_type = GGML_TYPE_Q8_0;
    const TemporaryFolder folder;
    write_generated_model(recipe, folder.path() / "model.gguf");
    const ModelFile file(folder.path() / "model.gguf");
    const Program program = load_program(file);
    const CacheSettings cache = {.layers = {{CacheType::kKvarn4, CacheType::kKvarn4}}};
    for (const std::size_t threads : {1, 3}) {
      SCOPED_TRACE(testing::Message() << architecture << " on " << threads);
      const CpuOptions options = {threads, ""};
      const std::size_t planned =
          cpu_weight_bytes(program, options) + cpu_scratch_bytes(program, options, kRows, kOutputs);
      // The C library keeps these threads' stacks for the next ones.
      make_cpu_backend(program, options).reset();

      const std::size_t before = allocated_bytes();
      const auto backend = make_cpu_backend(program, options);
      run_steps(*backend, cache);
      const std::size_t taken = allocated_bytes() - before;
      EXPECT_LE(taken, planned + kSmallObjectBytes);
      EXPECT_GE(taken + kSmallObjectBytes, planned);
    }
  }
}

}  // namespace
}  // namespace cairn
