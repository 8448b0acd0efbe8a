#include "cli/device_flags.h"

#include <algorithm>
#include <cstdint>

#include "base/ascii.h"
#include "cli/model_flags.h"

namespace cairn {
namespace {

// In llama.cpp -1 is auto, and the other negative numbers are all.
std::optional<std::size_t> parse_layers(const std::string& value) {
  const std::string word = lower_case(value);
  if (word == "auto" || word == "-1") {
    return std::nullopt;
  }
  try {
    const auto count = word == "all" ? -2 : parse_number<std::int64_t>(value);
    return count < 0 ? kAllLayers : static_cast<std::size_t>(count);
  } catch (const Error&) {
    fail(ErrorCode::kInvalidArgument, "expected a number of layers, all or auto, got '{}'", value);
  }
}

// llama.cpp takes slashes for commas.
std::vector<std::string> parse_entries(std::string value) {
  std::ranges::replace(value, '/', ',');
  std::vector<std::string> entries = split_list(value);
  if (entries.empty()) {
    fail(ErrorCode::kInvalidArgument, "expected one entry or several with commas, got none");
  }
  return entries;
}

std::optional<std::vector<std::string>> parse_names(const std::string& value) {
  const std::string word = lower_case(value);
  if (word == "auto") {
    return std::nullopt;
  }
  return word == "none" ? std::vector<std::string>() : parse_entries(value);
}

// Whether the mode uses one device.
bool parse_split_mode(const std::string& value) {
  const std::string mode = lower_case(value);
  if (mode == "row" || mode == "tensor") {
    fail(ErrorCode::kUnsupported, "Cairn does not support the split mode {}; use layer or none",
         mode);
  }
  if (mode != "none" && mode != "layer") {
    fail(ErrorCode::kInvalidArgument, "expected none or layer, got '{}'", value);
  }
  return mode == "none";
}

void add_choice_flags(Flags& flags, DeviceOptions& options) {
  flags.add({"-dev,--device", "The devices to use, or none (default: the GPUs that are found)",
             "LLAMA_ARG_DEVICE"},
            "NAME,...", [&](const std::string& value) { options.names = parse_names(value); });
  // main() answers it before any command reads its flags.
  flags.add_switch({"--list-devices", "Show the devices and their free memory, and stop"},
                   [](const std::string& /*value*/) {
                     fail(ErrorCode::kInvalidArgument, "run 'cairn --list-devices' by itself");
                   });
  flags.add({"-sm,--split-mode", "layer, or none for one device (default: layer)",
             "LLAMA_ARG_SPLIT_MODE"},
            "MODE",
            [&](const std::string& value) { options.one_device = parse_split_mode(value); });
  flags.add({"-mg,--main-gpu", "That one device's index (default: 0)", "LLAMA_ARG_MAIN_GPU"}, "N",
            options.main_device);
  flags.add({"-ts,--tensor-split", "Each device's share of the layers (default: by free memory)",
             "LLAMA_ARG_TENSOR_SPLIT"},
            "X,...", [&](const std::string& value) {
              options.split.clear();
              for (const std::string& entry : parse_entries(value)) {
                options.split.push_back(parse_number<double>(entry, 0, 1e12));
              }
            });
}

void add_cpu_part_flags(Flags& flags, DeviceOptions& options) {
  const auto keep_experts = [&](std::size_t layers) {
    options.cpu_expert_layers = std::max(options.cpu_expert_layers, layers);
  };
  flags.add(
      {"-ncmoe,--n-cpu-moe", "Keep the first N layers' experts on the CPU", "LLAMA_ARG_N_CPU_MOE"},
      "N", [keep_experts](const std::string& value) {
        keep_experts(parse_number<std::size_t>(value, 0, 1'000'000));
      });
  flags.add_switch({"-cmoe,--cpu-moe", "Keep all experts on the CPU", "LLAMA_ARG_CPU_MOE"},
                   [keep_experts](const std::string& value) {
                     keep_experts(parse_bool(value) ? kAllLayers : 0);
                   });
  flags.add_switch({"-kvo,--kv-offload", "", "LLAMA_ARG_KV_OFFLOAD"},
                   [&](const std::string& value) { options.cache_on_cpu = !parse_bool(value); });
  flags.add_switch({"-nkvo,--no-kv-offload", "Keep the cache, and attention with it, on the CPU",
                    "LLAMA_ARG_NO_KV_OFFLOAD"},
                   options.cache_on_cpu);
}

void add_fit_flags(Flags& flags, DeviceOptions& options) {
  flags.add({"-fitt,--fit-target", "Memory to leave free on each device, in MiB (default: 1024)",
             "LLAMA_ARG_FIT_TARGET"},
            "SIZE,...", [&](const std::string& value) {
              std::vector<std::size_t> margins;
              for (const std::string& entry : parse_entries(value)) {
                margins.push_back(parse_size(entry));
              }
              if (margins.size() > 1) {
                margins.push_back(DeviceOptions().margins.back());
              }
              options.margins = margins;
            });
  flags.add({"-fitc,--fit-ctx",
             "Without -c, how far the context may shrink to make room for layers (default: 32768 "
             "with -ngl auto, else 4096)",
             "LLAMA_ARG_FIT_CTX"},
            "N", [&](const std::string& value) {
              options.least_context = parse_number<std::size_t>(value, 1, kLongestContext);
            });
}

}  // namespace

void add_device_flags(Flags& flags, DeviceOptions& options) {
  flags.group("GPUs");
  flags.add({"-ngl,--gpu-layers,--n-gpu-layers",
             "Layers to put on GPUs; the logits count as one (default: auto, as many as fit)",
             "LLAMA_ARG_N_GPU_LAYERS"},
            "N|all|auto", [&](const std::string& value) { options.layers = parse_layers(value); });
  add_choice_flags(flags, options);
  add_cpu_part_flags(flags, options);
  add_fit_flags(flags, options);
  flags.add({"-ngld,--spec-draft-ngl,--gpu-layers-draft,--n-gpu-layers-draft",
             "0 keeps drafters on the CPU; otherwise they run where the logits do",
             "LLAMA_ARG_N_GPU_LAYERS_DRAFT"},
            "N|all|auto",
            [&](const std::string& value) { options.draft_on_cpu |= parse_layers(value) == 0; });
  flags.add({"-devd,--spec-draft-device,--device-draft", "none acts as -ngld 0",
             "LLAMA_ARG_SPEC_DRAFT_DEVICE"},
            "NAME",
            [&](const std::string& value) { options.draft_on_cpu |= lower_case(value) == "none"; });
}

}  // namespace cairn
