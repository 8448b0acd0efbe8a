#include "gpu_check/speed_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/machine.h"
#include "gpu_check/speed.h"

namespace cairn {
namespace {

constexpr std::size_t kTargetDepth = 32768;
constexpr double kTargetRatio = 0.7;
constexpr std::size_t kMargin = 256 * kMiB;

// Every layer costs the same, so a few show the ratio of the whole model on a small card.
ModelRecipe layers_of_qwen3_4b(std::size_t layers) {
  ModelRecipe recipe;
  recipe.architecture = "qwen3";
  recipe.layers = layers;
  recipe.width = 2560;
  recipe.ffn_width = 9728;
  recipe.heads = 32;
  recipe.kv_heads = 8;
  recipe.head_size = 128;
  recipe.vocabulary_size = 4096 * layers;
  recipe.context_length = 2 * kTargetDepth;
  recipe.tied_output = true;
  recipe.rope_base = 1e6;
  recipe.quantization = "Q4_K_M";
  recipe.distinct_rows = 256;
  return recipe;
}

ModelRecipe toy_recipe() {
  ModelRecipe recipe = named_recipe("tiny-wide-heads");
  recipe.weight_type = GGML_TYPE_Q8_0;
  return recipe;
}

// The host holds the pages too, and a device may refuse a buffer for its size.
bool fits(const CheckModel& model, const Device& device, const SpeedPlan& plan) {
  const std::size_t host = usable_memory_bytes() / (device.shares_host_memory() ? 4 : 2);
  try {
    const std::size_t bytes =
        std::max(bytes_needed(model, device, CacheType::kF16, plan).total(),
                 bytes_needed(model, device, CacheType::kKvarn4, plan).total());
    return bytes + kMargin <= std::min(device.free_bytes, host);
  } catch (const Error& error) {
    fmt::print("{}\n", error.what());
    return false;
  }
}

void drop_what_does_not_fit(const CheckModel& model, const Device& device, SpeedPlan& plan) {
  while (plan.depths.size() > 1 && !fits(model, device, plan)) {
    fmt::print("cut: depth {} does not fit in memory\n", plan.depths.back());
    plan.depths.pop_back();
  }
}

void print_row(const std::string& name, double exact, double compressed) {
  fmt::print("{:<52}{:>10.1f}{:>10.1f}{:>8.2f}\n", name, exact, compressed,
             exact > 0 ? compressed / exact : 0);
}

void print_mib(const std::string& name, std::size_t exact, std::size_t compressed) {
  print_row(name + ", MiB", static_cast<double>(exact) / kMiB,
            static_cast<double>(compressed) / kMiB);
}

// One number where both caches reached the same size.
std::string sizes(std::size_t exact, std::size_t compressed) {
  return exact == compressed ? std::to_string(exact) : fmt::format("{} and {}", exact, compressed);
}

void print_speeds(const SpeedPlan& plan, const Speeds& exact, const Speeds& compressed,
                  bool is_gpu) {
  fmt::print("{:<52}{:>10}{:>10}{:>8}\n", "", "f16", "kvarn4", "ratio");
  print_row(
      fmt::format("prefill of {}, tokens/s", sizes(exact.prefill_rows, compressed.prefill_rows)),
      exact.prefill, compressed.prefill);
  const std::size_t reached = std::min(exact.decode.size(), compressed.decode.size());
  for (std::size_t index = 0; index < reached; ++index) {
    print_row(fmt::format("decode at depth {}, tokens/s", plan.depths[index]), exact.decode[index],
              compressed.decode[index]);
  }
  print_row(fmt::format("fan-out of {} x {} at depth {}, branches/s",
                        sizes(exact.branches, compressed.branches), kBranchTokens, plan.depths[0]),
            exact.branches_a_second, compressed.branches_a_second);
  print_mib("weights", exact.reserved.weights, compressed.reserved.weights);
  print_mib(fmt::format("cache for one sequence of {}", plan.depths.back()), exact.reserved.cache,
            compressed.reserved.cache);
  print_mib("scratch", exact.reserved.scratch, compressed.reserved.scratch);
  print_mib("in all, with room for the fan-out", exact.planned_bytes, compressed.planned_bytes);
  print_mib("fall in the driver's free memory", exact.taken_bytes, compressed.taken_bytes);

  if (reached < plan.depths.size()) {
    fmt::print("cut: depths from {} would take too long\n", plan.depths[reached]);
  }
  if (std::min(exact.prefill_rows, compressed.prefill_rows) < plan.step_rows) {
    fmt::print("cut: a prefill and a fan-out of {} tokens would take too long\n", plan.step_rows);
  }
  const std::size_t depth = plan.depths[reached - 1];
  const double ratio = compressed.decode[reached - 1] / exact.decode[reached - 1];
  const char* verdict = ratio >= kTargetRatio ? "met" : "missed";
  fmt::print(
      "\nkvarn4 decodes at {:.2f} of f16 at depth {}. The target, {} on a GPU at depth {}, is "
      "{}.\n",
      ratio, depth, kTargetRatio, kTargetDepth,
      is_gpu && depth == kTargetDepth ? verdict : "not tested");
}

}  // namespace

void report_speeds(const Device& device, double seconds, bool quick) {
  const bool is_software = device.kind == DeviceKind::kSoftware;
  const std::size_t layers = is_software ? 1 : 8;
  SpeedPlan plan{512, {2048, 8192, kTargetDepth}, 1024, seconds / 2, 3};
  if (quick) {
    plan = {128, {512}, kPageTokens, seconds / 2, 0.05};
    fmt::print("\nSpeed of a toy model, which shows only that the tests run\n");
  } else {
    fmt::print("\nSpeed of {} of Qwen3-4B's 36 layers in Q4_K_M, with random weights\n", layers);
  }
  if (is_software) {
    fmt::print("This is a software device: its figures say nothing of any GPU.\n");
  }
  const CheckModel model(quick ? toy_recipe() : layers_of_qwen3_4b(layers));
  drop_what_does_not_fit(model, device, plan);
  const Speeds exact = measure_speeds(model, device, CacheType::kF16, plan);
  print_speeds(plan, exact, measure_speeds(model, device, CacheType::kKvarn4, plan), !is_software);
}

}  // namespace cairn
