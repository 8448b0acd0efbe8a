#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "base/ascii.h"
#include "cli/commands.h"
#include "cli/progress_bar.h"
#include "cli/table.h"
#include "weights/hub/stored_models.h"

namespace cairn {
namespace {

void print_stored_table(const std::vector<StoredModel>& models) {
  std::vector<std::vector<std::string>> rows = {{"source", "file", "kind", "size"}};
  for (const StoredModel& model : models) {
    rows.push_back({model.source, model.gguf.filename().string(), std::string(name_of(model.kind)),
                    format_mib(model.bytes)});
  }
  fmt::print("{}", format_table(rows));
}

void print_stored_json(const std::vector<StoredModel>& models) {
  using nlohmann::ordered_json;
  ordered_json list = ordered_json::array();
  for (const StoredModel& model : models) {
    list.push_back(
        {{"source", model.source},
         {"kind", name_of(model.kind)},
         {"path", model.gguf.empty() ? ordered_json() : ordered_json(model.gguf.string())},
         {"bytes", model.bytes}});
  }
  fmt::print("{}\n", list.dump(2, ' ', true, ordered_json::error_handler_t::replace));
}

}  // namespace

void run_models_list(Arguments arguments) {
  bool as_json = false;
  Flags flags("models list", "List the models that have been downloaded or converted.",
              {"cairn models list", "cairn models list -o json"});
  flags.add({"-o,--output", "md or json (default: md)"}, "FORMAT", [&](const std::string& value) {
    as_json = lower_case(value) == "json";
    if (!as_json && lower_case(value) != "md") {
      fail(ErrorCode::kInvalidArgument, "expected md or json, got '{}'", value);
    }
  });
  if (!flags.parse(arguments)) {
    return;
  }
  ProgressBar observer;
  const std::vector<StoredModel> models = list_stored_models(observer);
  if (as_json) {
    print_stored_json(models);
  } else if (models.empty()) {
    observer.notice("no model is on disk; 'cairn pull default' gets one");
  } else {
    print_stored_table(models);
  }
}

void run_models_rm(Arguments arguments) {
  std::string name;
  Flags flags("models rm", "Delete downloaded or converted models.",
              {"cairn models rm Qwen/Qwen3-0.6B", "cairn models rm Qwen/Qwen3-0.6B:safetensors",
               "cairn models rm unsloth/Qwen3.5-0.8B-GGUF:Q8_0"});
  flags.add_positional(
      "SOURCE", "As 'cairn models list' shows it; add :TAG, :FILE or :KIND for a part", name);
  if (!flags.parse(arguments)) {
    return;
  }
  const std::size_t colon = name.find(':');
  const std::string part = colon == std::string::npos ? "" : name.substr(colon + 1);
  // As from a script whose variable is unset, which must not delete everything.
  if (colon != std::string::npos && part.empty()) {
    fail(ErrorCode::kInvalidArgument, "nothing follows the colon in {:?}", name);
  }
  ProgressBar observer;
  const std::vector<StoredModel> removed =
      remove_stored_models(name.substr(0, colon), part, observer);
  fmt::print("Removed:\n");
  print_stored_table(removed);
}

}  // namespace cairn
