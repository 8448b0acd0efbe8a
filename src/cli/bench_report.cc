#include "cli/bench_report.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/machine.h"
#include "cli/cache_summary.h"
#include "cli/device_list.h"
#include "cli/memory_budget.h"
#include "cli/table.h"
#include "cpu/cpu_memory.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

double mean(const std::vector<double>& samples) {
  return std::reduce(samples.begin(), samples.end()) / static_cast<double>(samples.size());
}

double deviation(const std::vector<double>& samples) {
  double squares = 0;
  for (const double sample : samples) {
    squares += std::pow(sample - mean(samples), 2);
  }
  return std::sqrt(squares / std::max(1.0, static_cast<double>(samples.size()) - 1));
}

struct Component {
  const char* field;
  const char* heading;
  std::size_t bytes;
};

std::vector<Component> list_components(const CacheLayout& layout, const BenchResult& result) {
  const Component resident = {"kv_resident_bytes", "cache", result.resident_bytes};
  if (!result.peak_bytes) {
    return {resident};
  }
  const CacheBytes bytes = layout.components(result.cached_tokens);
  return {{"kv_k_payload_bytes", "keys", bytes.keys},
          {"kv_v_payload_bytes", "values", bytes.values},
          {"kv_sink_bytes", "sink", bytes.sink},
          {"kv_exact_history_bytes", "tail", bytes.tail},
          {"kv_recurrent_bytes", "recurrent", bytes.recurrent},
          resident,
          {"kv_transient_bytes", "transient", *result.peak_bytes - result.resident_bytes},
          {"kv_peak_bytes", "peak", *result.peak_bytes}};
}

// Devices reserve all of it at load, so it is the same for every test.
void add_device_bytes(const Offload& offload, Json& json) {
  const DeviceBytes bytes = offload.device_bytes();
  json["device_weights_bytes"] = bytes.weights;
  json["device_cache_bytes"] = bytes.cache;
  json["device_resident_bytes"] = bytes.weights + bytes.cache;
  json["device_transient_bytes"] = bytes.scratch;
  json["device_peak_bytes"] = bytes.total();
}

Json to_json(const LoadedModel& model, const ModelOptions& options, const BenchResult& result) {
  const CacheLayout layout = model.cache_layout();
  const CacheSettings& cache = layout.settings();
  const PageGroup& first = layout.groups().front();
  Json tail_groups = Json::array();
  for (const PageGroup& group : layout.own_groups()) {
    tail_groups.push_back({{"id", group_id(model.program, group)},
                           {"requested", group.requested_tail},
                           {"effective", group.effective_tail}});
  }
  const Offload& offload = model.offload;
  Json json = {{"build_version", CAIRN_VERSION},
               {"cpu_info", processor_name()},
               {"backends", model.backend->description()},
               {"model_filename", model.file.path().string()},
               {"model_type", model.program.architecture},
               {"model_size", model.file.size_bytes()},
               {"n_batch", options.batch},
               {"n_ubatch", model.engine_options.step_rows},
               {"n_threads", thread_count(options.cpu)},
               {"type_k", name_type(cache, Side::kKeys)},
               {"type_v", name_type(cache, Side::kValues)},
               {"kv_tail_tokens", first.requested_tail},
               {"kv_tail_tokens_effective", first.effective_tail},
               {"kv_tail_groups", tail_groups},
               {"kv_tail_type", describe(first.tail_type).name},
               {"n_gpu_layers", offload.layers()},
               {"n_cpu_moe", offload.placement.cpu_expert_layers},
               {"no_kv_offload", offload.placement.cache_on_cpu},
               {"devices", offload.device_names()},
               {"n_prompt", result.prompt},
               {"n_gen", result.generated},
               {"n_depth", result.depth},
               {"avg_ts", mean(result.tokens_per_second)},
               {"stddev_ts", deviation(result.tokens_per_second)},
               {"samples_ts", result.tokens_per_second}};
  if (result.streams > 0) {
    json["n_streams"] = result.streams;
  }
  for (const Component& component : list_components(layout, result)) {
    json[component.field] = component.bytes;
  }
  if (result.peak_bytes) {
    const std::size_t sliding = layout.window_bytes(result.cached_tokens);
    const CacheBytes bytes = layout.components(result.cached_tokens);
    json["kv_swa_resident_bytes"] = sliding;
    json["kv_global_resident_bytes"] = bytes.total() - bytes.recurrent - sliding;
    add_device_bytes(offload, json);
    const MemoryBudget budget(options, model.file, model.program, offload);
    for (const MemoryPart& part : budget.parts(model.engine_options)) {
      json[fmt::format("budget_{}_bytes", part.name)] = part.bytes;
    }
  }
  return json;
}

std::string to_markdown(const LoadedModel& model, const ModelOptions& options,
                        std::span<const BenchResult> results) {
  std::vector<std::vector<std::string>> rows = {{"test", "t/s"}};
  const CacheLayout layout = model.cache_layout();
  for (const Component& component : list_components(layout, results.front())) {
    rows.front().emplace_back(component.heading);
  }
  for (const BenchResult& result : results) {
    rows.push_back(
        {fmt::format("{}{}{}{}", result.prompt > 0 ? "pp" : "tg", result.prompt + result.generated,
                     result.streams > 0 ? fmt::format(" x{}", result.streams) : "",
                     result.depth > 0 ? fmt::format(" @ d{}", result.depth) : ""),
         fmt::format("{:.2f} ± {:.2f}", mean(result.tokens_per_second),
                     deviation(result.tokens_per_second))});
    for (const Component& component : list_components(layout, result)) {
      rows.back().push_back(format_mib(component.bytes));
    }
  }
  std::string memory;
  if (results.front().peak_bytes) {
    const MemoryBudget budget(options, model.file, model.program, model.offload);
    memory = fmt::format("memory: {}\n", budget.describe(model.engine_options));
  }
  if (!model.offload.on_cpu()) {
    for (const std::string& line : describe_offload(model.offload)) {
      memory += fmt::format("placement: {}\n", line);
    }
  }
  return fmt::format(
      "{}, {}, on {} with {} threads\ncache: {}\ntail of {}\n{}\n{}", model.program.architecture,
      format_mib(model.file.size_bytes()), model.backend->description(), thread_count(options.cpu),
      name_types(layout.settings()), fmt::join(describe_tails(model.program, layout), "\ntail of "),
      memory, format_table(rows));
}

}  // namespace

std::string format_bench(const LoadedModel& model, const ModelOptions& options,
                         std::span<const BenchResult> results, BenchFormat format) {
  if (format == BenchFormat::kMarkdown) {
    return to_markdown(model, options, results);
  }
  const auto dump = [](const Json& json, int indent) {
    return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
  };
  Json all = Json::array();
  std::string lines;
  for (const BenchResult& result : results) {
    all.push_back(to_json(model, options, result));
    lines += dump(all.back(), -1);
  }
  return format == BenchFormat::kJson ? dump(all, 2) : lines;
}

}  // namespace cairn
