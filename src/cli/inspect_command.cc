#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "cli/cache_summary.h"
#include "cli/commands.h"
#include "cli/device_list.h"
#include "cli/memory_budget.h"
#include "cli/model_plan.h"
#include "cli/table.h"
#include "engine/cache_fit.h"
#include "text/printable.h"

namespace cairn {
namespace {

void print_architecture(const ModelFile& file, const Program& program) {
  fmt::print("File          {}\n", printable(file.path().string()));
  fmt::print("Name          {:?}\n", file.metadata().text("general.name", ""));
  fmt::print("Architecture  {}\n", program.architecture);
  const CacheLayout layout(program.state);
  const auto recurrent = static_cast<std::size_t>(std::ranges::count_if(
      program.ops, [](const Op& any) { return std::holds_alternative<op::DeltaNet>(any); }));
  fmt::print("Layers        {} ({} attention, {} recurrent)\n", program.layers,
             program.layers - recurrent, recurrent);
  fmt::print("Width         {}\n", program.width);
  for (const PageGroup& group : layout.own_groups()) {
    if (group.layers.empty()) {
      continue;
    }
    const KvShape& shape = program.state.kv_layers[group.layers.front()];
    const bool alone = layout.own_groups().size() == 1;
    fmt::print("KV heads      {} of size {}{}{}\n", shape.heads, shape.head_size,
               alone ? "" : fmt::format(" in {} of the layers", group.layers.size()),
               group.window > 0 ? fmt::format(", with a window of {} tokens", group.window) : "");
  }
  fmt::print("Vocabulary    {} tokens\n", program.vocabulary_size);
  fmt::print("Trained on    {} tokens of context\n", program.trained_context);
}

void print_placement(const Offload& offload) {
  std::string heading = "Placement";
  for (const std::string& line : describe_offload(offload)) {
    fmt::print("{:<14}{}\n", std::exchange(heading, ""), line);
  }
  if (!offload.warning.empty()) {
    fmt::print("{:<14}{}\n", "", offload.warning);
  }
}

void print_weights(const ModelFile& file) {
  struct Total {
    std::size_t tensors = 0;
    std::size_t values = 0;
    std::size_t bytes = 0;
  };
  std::map<std::string, Total> by_type;
  Total all;
  for (const Tensor& tensor : file.tensors()) {
    for (Total* total : {&by_type[ggml_type_name(tensor.type)], &all}) {
      total->tensors += 1;
      total->values += tensor.rows() * tensor.columns();
      total->bytes += tensor.bytes.size();
    }
  }
  std::vector<std::vector<std::string>> rows = {{"weights", "tensors", "parameters", "size"}};
  const auto add = [&](const std::string& name, const Total& total) {
    rows.push_back({name, std::to_string(total.tensors),
                    fmt::format("{:.2f} M", static_cast<double>(total.values) / 1e6),
                    format_mib(total.bytes)});
  };
  for (const auto& [name, total] : by_type) {
    add(name, total);
  }
  add("all", all);
  fmt::print("\n{}", format_table(rows));
}

void print_budget(const MemoryBudget& budget, const EngineOptions& plan) {
  std::vector<std::vector<std::string>> rows = {{"memory, at most", "bytes", "size"}};
  for (const MemoryPart& part : budget.parts(plan)) {
    rows.push_back(
        {fmt::format("for {}", part.name), std::to_string(part.bytes), format_mib(part.bytes)});
  }
  const std::size_t total = budget.total_bytes(plan);
  rows.push_back({"in all", std::to_string(total), format_mib(total)});
  fmt::print("\n{}", format_table(rows));
}

void print_memory_plan(const Program& program, const EngineOptions& plan) {
  const CacheLayout layout = plan.layout(program.state);
  fmt::print("\nContext       {} tokens\n", plan.context);
  fmt::print("Cache         {}\n", name_types(layout.settings()));
  for (const std::string& line : describe_tails(program, layout)) {
    fmt::print("Tail          {}\n", line);
  }
  fmt::print("Step          {} rows\n", plan.step_rows);
  fmt::print("Cache budget  {}, taken page by page\n", format_mib(plan.cache_bytes));

  const CacheBytes bytes = layout.components(plan.context);
  std::vector<std::vector<std::string>> rows = {{"one full sequence", "bytes", "size"}};
  const auto add = [&](const std::string& name, std::size_t count) {
    rows.push_back({name, std::to_string(count), format_mib(count)});
  };
  add("keys", bytes.keys);
  add("values", bytes.values);
  add("sink", bytes.sink);
  add("tail", bytes.tail);
  add("recurrent", bytes.recurrent);
  add("resident", bytes.total());
  if (const std::size_t sliding = layout.window_bytes(plan.context); sliding > 0) {
    add("of which windows", sliding);
  }
  add("peak, at most", plan.bytes_needed(program.state));
  fmt::print("\n{}", format_table(rows));
}

// Each type gets the tail that the plan asks for.
void print_cache_types(const Program& program, EngineOptions plan) {
  plan.context = kLongestContext;
  std::vector<std::vector<std::string>> rows = {
      {"cache", "bytes a token", "tail", "tokens that fit"}};
  for (const CacheTypeInfo& info : cache_types()) {
    if (!can_store(program.state, info.type)) {
      continue;
    }
    plan.cache.layers = {{info.type, info.type}};
    const CacheLayout layout = plan.layout(program.state);
    // Beyond the windows, only the other layers grow.
    const PageGroup& first = layout.groups().front();
    rows.push_back({std::string(info.name),
                    std::to_string(first.window == 0 ? first.record_bytes / kPageTokens : 0),
                    std::to_string(first.effective_tail),
                    std::to_string(context_that_fits(program.state, plan))});
  }
  fmt::print("\n{}", format_table(rows));
}

}  // namespace

void run_inspect(Arguments arguments) {
  ModelOptions options;
  Flags flags("inspect", "Show a model's architecture and how much context fits in memory.",
              {"cairn inspect -m model.gguf", "cairn inspect -m model.gguf --memory-budget 16G"});
  add_model_flags(flags, options);
  if (!flags.parse(arguments)) {
    return;
  }
  const ModelFile file(resolve_model(options.source));
  const Program program = load_program(file, options.rope);
  const auto [plan, offload] = plan_model(options, file, program);
  print_architecture(file, program);
  print_placement(offload);
  const MemoryBudget budget(options, file, program, offload);
  if (const std::string experts = budget.describe_experts(plan); !experts.empty()) {
    fmt::print("Experts       {}\n", experts);
  }
  print_weights(file);
  print_budget(budget, plan);
  print_memory_plan(program, plan);
  print_cache_types(program, plan);
}

}  // namespace cairn
