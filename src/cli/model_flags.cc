#include "cli/model_flags.h"

#include <cstdint>

#include "base/ascii.h"
#include "cli/cache_flags.h"
#include "cli/device_flags.h"
#include "cli/foreign_flags.h"

namespace cairn {
namespace {

constexpr std::size_t kMostStepRows = 65536;

// llama.cpp's flags take 0 or -1 to mean "choose for me".
Flags::Setter count_or_default(std::size_t& target, std::int64_t most) {
  return [&target, most, fallback = target](const std::string& value) {
    const auto count = parse_number<std::int64_t>(value, -1, most);
    target = count > 0 ? static_cast<std::size_t>(count) : fallback;
  };
}

// 0 leaves the model's own value, as in llama.cpp.
std::optional<double> parse_rope_number(const std::string& value) {
  const auto number = parse_number<double>(value, 0, 1e12);
  return number > 0 ? std::optional(number) : std::nullopt;
}

RopeScaling parse_rope_scaling(const std::string& value) {
  const std::string name = lower_case(value);
  if (name == "none") {
    return RopeScaling::kNone;
  }
  if (name == "linear") {
    return RopeScaling::kLinear;
  }
  if (name != "yarn") {
    fail(ErrorCode::kInvalidArgument, "expected none, linear or yarn, got '{}'", value);
  }
  return RopeScaling::kYarn;
}

// Whether the mode locks memory. The others only choose how llama.cpp reads the file.
bool parse_load_mode(const std::string& value) {
  const std::string mode = lower_case(value);
  const bool locks = mode == "mlock" || mode == "mmap+mlock";
  if (!locks && mode != "auto" && mode != "none" && mode != "mmap" && mode != "dio") {
    fail(ErrorCode::kInvalidArgument,
         "expected auto, none, mmap, mlock, mmap+mlock or dio, got '{}'", value);
  }
  return locks;
}

void add_source_flags(Flags& flags, ModelSource& source) {
  flags.group("Model");
  flags.add({"-m,--model", "A GGUF file, or a folder of safetensors", "LLAMA_ARG_MODEL"}, "PATH",
            source.path);
  flags.add(
      {"-hf,-hfr,--hf-repo", "A Hugging Face repository, downloaded once", "LLAMA_ARG_HF_REPO"},
      "OWNER/NAME[:QUANT]", source.repo);
  flags.add({"-hff,--hf-file", "One file of that repository", "LLAMA_ARG_HF_FILE"}, "FILE",
            source.file);
  add_hub_access_flags(flags, source);
}

void add_compute_flags(Flags& flags, ModelOptions& options) {
  flags.group("Compute and memory");
  flags.add({"-c,--ctx-size", "The most tokens in one sequence (default: the model's own)",
             "LLAMA_ARG_CTX_SIZE"},
            "N", count_or_default(options.context, kLongestContext));
  flags.add(
      {"-t,--threads", "Threads (default: the physical cores available)", "LLAMA_ARG_THREADS"}, "N",
      count_or_default(options.cpu.threads, 1024));
  flags.add({"-b,--batch-size", "An upper limit for -ub (default: 2048)", "LLAMA_ARG_BATCH"}, "N",
            options.batch, 1, kLongestContext);
  flags.add({"-ub,--ubatch-size", "The most tokens in one step (default: 512)", "LLAMA_ARG_UBATCH"},
            "N", options.micro_batch, 1, kMostStepRows);
  flags.add({"-np,--parallel", "Requests that run at once; the others queue (default: 4)",
             "LLAMA_ARG_N_PARALLEL"},
            "N", count_or_default(options.parallel, 256));
  flags.add(
      {"--memory-budget", "Memory for the whole process, in MiB or as in 6G (default: 80% of all)",
       "LLAMA_ARG_MEMORY_BUDGET"},
      "SIZE", [&](const std::string& value) { options.memory_budget = parse_size(value); });
  flags.add({"--expert-cache",
             "Stream experts from disk and keep this much of them, in MiB or as in 6G (default: "
             "auto, which streams only if they do not fit, and shares memory with saved states)",
             "LLAMA_ARG_EXPERT_CACHE"},
            "SIZE|auto", [&](const std::string& value) {
              options.expert_cache =
                  lower_case(value) == "auto" ? std::nullopt : std::optional(parse_size(value));
            });
  flags.add({"-lm,--load-mode", "mlock or mmap+mlock act as --mlock; other modes change nothing",
             "LLAMA_ARG_LOAD_MODE"},
            "MODE",
            [&](const std::string& value) { options.lock_memory = parse_load_mode(value); });
  flags.add_switch({"--mlock", "Keep the loaded model from being swapped out", "LLAMA_ARG_MLOCK"},
                   options.lock_memory);
  flags.add_switch({"-fit,--fit",
                    "on or off: choose the context or the cache's types to fit in memory, where "
                    "no flag sets them (default: on)",
                    "LLAMA_ARG_FIT"},
                   options.fit);
  flags.add({"--cpu-isa", "An instruction set such as AVX2 (default: the best available)",
             "LLAMA_ARG_CPU_ISA"},
            "NAME", options.cpu.instruction_set);
}

void add_rope_flags(Flags& flags, RopeOverrides& rope) {
  flags.group("RoPE (default: as the model file says)");
  flags.add({"--rope-scaling", "none, linear or yarn", "LLAMA_ARG_ROPE_SCALING_TYPE"}, "TYPE",
            [&](const std::string& value) { rope.scaling = parse_rope_scaling(value); });
  flags.add({"--rope-scale", "Stretch the context by this factor", "LLAMA_ARG_ROPE_SCALE"}, "X",
            [&](const std::string& value) { rope.factor = parse_rope_number(value); });
  flags.add({"--rope-freq-scale", "The inverse of --rope-scale", "LLAMA_ARG_ROPE_FREQ_SCALE"}, "X",
            [&](const std::string& value) {
              const std::optional<double> scale = parse_rope_number(value);
              rope.factor = scale ? std::optional(1 / *scale) : rope.factor;
            });
  flags.add({"--rope-freq-base", "The base frequency", "LLAMA_ARG_ROPE_FREQ_BASE"}, "X",
            [&](const std::string& value) { rope.base = parse_rope_number(value); });
  flags.add({"--yarn-orig-ctx", "The context that YaRN stretches", "LLAMA_ARG_YARN_ORIG_CTX"}, "N",
            [&](const std::string& value) {
              const auto tokens = parse_number<std::size_t>(value, 0, kLongestContext);
              rope.original_context = tokens > 0 ? std::optional(tokens) : std::nullopt;
            });
}

}  // namespace

void add_hub_access_flags(Flags& flags, ModelSource& source) {
  flags.add({"-hft,--hf-token", "A Hugging Face access token", "HF_TOKEN"}, "TOKEN", source.token);
  flags.add_switch({"--offline", "Use only what is already downloaded",
                    "LLAMA_ARG_OFFLINE,LLAMA_OFFLINE,HF_HUB_OFFLINE"},
                   source.offline);
}

void add_model_flags(Flags& flags, ModelOptions& options) {
  add_source_flags(flags, options.source);
  add_compute_flags(flags, options);
  add_device_flags(flags, options.devices);
  add_cache_flags(flags, options);
  add_rope_flags(flags, options.rope);
  add_foreign_model_flags(flags);
}

}  // namespace cairn
