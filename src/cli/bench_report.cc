#include "cli/bench_report.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/machine.h"
#include "cli/table.h"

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

std::size_t thread_count(const ModelOptions& options) {
  return options.cpu.threads > 0 ? options.cpu.threads : usable_cores();
}

std::size_t cache_bytes(const LoadedModel& model, const BenchResult& result) {
  return CacheLayout(model.program.state)
      .sequence_bytes(result.depth + result.prompt + result.generated);
}

Json to_json(const LoadedModel& model, const ModelOptions& options, const BenchResult& result) {
  return {{"build_version", CAIRN_VERSION},
          {"cpu_info", processor_name()},
          {"backends", model.backend->description()},
          {"model_filename", model.file.path().string()},
          {"model_type", model.program.architecture},
          {"model_size", model.file.size_bytes()},
          {"n_batch", options.batch},
          {"n_ubatch", model.engine_options.step_rows},
          {"n_threads", thread_count(options)},
          {"type_k", "f16"},
          {"type_v", "f16"},
          {"n_gpu_layers", 0},
          {"n_prompt", result.prompt},
          {"n_gen", result.generated},
          {"n_depth", result.depth},
          {"avg_ts", mean(result.tokens_per_second)},
          {"stddev_ts", deviation(result.tokens_per_second)},
          {"samples_ts", result.tokens_per_second},
          {"kv_resident_bytes", cache_bytes(model, result)}};
}

std::string to_markdown(const LoadedModel& model, const ModelOptions& options,
                        std::span<const BenchResult> results) {
  std::vector<std::vector<std::string>> rows = {{"test", "t/s", "cache"}};
  for (const BenchResult& result : results) {
    rows.push_back(
        {fmt::format("{}{}{}", result.prompt > 0 ? "pp" : "tg", result.prompt + result.generated,
                     result.depth > 0 ? fmt::format(" @ d{}", result.depth) : ""),
         fmt::format("{:.2f} ± {:.2f}", mean(result.tokens_per_second),
                     deviation(result.tokens_per_second)),
         format_mib(cache_bytes(model, result))});
  }
  return fmt::format("{}, {}, on {} with {} threads\n\n{}", model.program.architecture,
                     format_mib(model.file.size_bytes()), model.backend->description(),
                     thread_count(options), format_table(rows));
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
