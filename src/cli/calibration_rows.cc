#include "cli/calibration_rows.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <utf8proc.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json_member.h"
#include "base/text_lines.h"
#include "cli/decide/result_file.h"
#include "quality/scaled_probabilities.h"
#include "server/json_fields.h"

namespace cairn {
namespace {

// Far above any model's, and low enough that no sum overflows.
constexpr double kLargestLogit = 1e30;

const Json& required_field(const Json& object, std::string_view name) {
  const Json* field = find_in_any_case(object, name);
  if (field == nullptr) {
    fail(ErrorCode::kInvalidArgument, "'{}' is missing", name);
  }
  return *field;
}

std::string to_name(const Json& value, std::string_view field) {
  if (value.is_number_integer()) {
    return value.dump();
  }
  if (!value.is_string() || value.get_ref<const std::string&>().empty()) {
    fail_field(field, "a string that is not empty", value);
  }
  return value.get<std::string>();
}

std::string optional_name(const Json* object, std::string_view name) {
  const Json* field = object == nullptr ? nullptr : find_in_any_case(*object, name);
  return field == nullptr || *field == Json("") ? "" : to_name(*field, name);
}

// What names typed by hand have in common, whatever their letter case, Unicode form, outer blanks
// and full stop. `name` is UTF-8.
std::string spelling_key(const std::string& name) {
  const auto release = [](utf8proc_uint8_t* bytes) { std::free(bytes); };
  const std::unique_ptr<utf8proc_uint8_t, decltype(release)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())));
  if (!folded) {
    throw std::bad_alloc();
  }
  std::string key = reinterpret_cast<const char*>(folded.get());
  key.erase(key.find_last_not_of(" \t.") + 1);
  return key.erase(0, key.find_first_not_of(" \t"));
}

// Data frames write 1 as 1.0 in a column that has gaps.
std::optional<std::size_t> whole_number_below(const Json& value, std::size_t limit) {
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number >= static_cast<double>(limit) || number != std::floor(number)) {
    return std::nullopt;
  }
  return static_cast<std::size_t>(number);
}

// From a list of ids, or of objects that have one.
std::vector<std::string> to_option_ids(const Json& options, std::string_view field) {
  if (!options.is_array() || options.empty()) {
    fail_field(field, "a list of options", options);
  }
  std::vector<std::string> ids;
  std::set<std::string> seen;
  for (const Json& option : options) {
    const std::string place = fmt::format("{}[{}]", field, ids.size());
    const Json* id = option.is_object() ? find_in_any_case(option, "id") : &option;
    if (id == nullptr) {
      fail(ErrorCode::kInvalidArgument, "'{}.id' is missing", place);
    }
    if (!seen.insert(ids.emplace_back(to_name(*id, place))).second) {
      fail(ErrorCode::kInvalidArgument, "'{}' has the id {:?} twice", field, ids.back());
    }
  }
  return ids;
}

struct Row {
  std::size_t line;
  const std::string& text;
  const Json& fields;
  const std::string& id;
};

void for_each_row(const std::string& path, const std::function<void(const Row&)>& read) {
  TextLines lines(path);
  std::map<std::string, std::size_t> line_of_id;
  while (const std::optional<std::string> text = lines.next()) {
    const std::size_t line = lines.number();
    if (text->find_first_not_of(" \t") == std::string::npos) {
      continue;
    }
    try {
      const Json fields = parse_json_object(*text, "the row");
      const std::string id = to_name(required_field(fields, "id"), "id");
      if (const auto [first, is_new] = line_of_id.try_emplace(id, line); !is_new) {
        fail(ErrorCode::kInvalidArgument, "'id' {:?} is also on line {}", id, first->second);
      }
      read({line, *text, fields, id});
    } catch (const Error& error) {
      fail(error.code(), "{}, line {}: {}", path, line, error.what());
    }
  }
  if (line_of_id.empty()) {
    fail(ErrorCode::kInvalidArgument, "{} has no rows; it needs one JSON object a line", path);
  }
}

// Other tools' results have no version, or a name of their own there.
void refuse_newer_result(const Json& row) {
  const Json* version = find_in_any_case(row, "version");
  if (version != nullptr && version->is_number() && version->get<double>() > kResultVersion) {
    fail(ErrorCode::kUnsupported,
         "it has version {}, and this Cairn reads version {}; update Cairn or decide again",
         version->dump(), kResultVersion);
  }
}

std::vector<double> to_logits(const Json& list, std::size_t options) {
  if (!list.is_array() || list.size() != options) {
    fail_field("option_logits",
               fmt::format("a list of {} numbers, as long as 'option_ids'", options), list);
  }
  std::vector<double> logits;
  for (const Json& logit : list) {
    if (!logit.is_number() || std::abs(logit.get<double>()) > kLargestLogit) {
      fail_field(fmt::format("option_logits[{}]", logits.size()),
                 fmt::format("a number of size {:g} or less", kLargestLogit), logit);
    }
    logits.push_back(logit.get<double>());
  }
  return logits;
}

DecisionSetup to_setup(const Json& row) {
  const Json* model = find_in_any_case(row, "model");
  const Json* gguf = model == nullptr ? nullptr : find_in_any_case(*model, "gguf");
  DecisionSetup setup{optional_name(gguf, "file"), optional_name(&row, "prompt_version")};
  if (const Json* orders = find_in_any_case(row, "stabilize_order")) {
    setup.stabilize_order = whole_number_below(*orders, SIZE_MAX);
    if (!setup.stabilize_order) {
      fail_field("stabilize_order", "a whole number", *orders);
    }
  }
  return setup;
}

// The id of the right option. `options` is empty when the row lists none.
std::string to_answer(const Json& label, const std::vector<std::string>& options) {
  if (label.is_string()) {
    return label.get<std::string>();
  }
  if (options.empty()) {
    fail_field("label", "an option's id in a row without 'options'", label);
  }
  const std::optional<std::size_t> index = whole_number_below(label, options.size());
  if (!index) {
    fail_field("label",
               fmt::format("an option's id, or its index from 0 to {}", options.size() - 1), label);
  }
  return options[*index];
}

std::size_t find_answer(const std::string& answer, const std::vector<std::string>& ids) {
  const auto alike = [&](const std::string& id) {
    return spelling_key(id) == spelling_key(answer);
  };
  auto found = std::ranges::find(ids, answer);
  if (found == ids.end() && std::ranges::count_if(ids, alike) == 1) {
    found = std::ranges::find_if(ids, alike);
  }
  if (found == ids.end()) {
    fail_field("label", fmt::format("one of {}", ids), answer);
  }
  return static_cast<std::size_t>(found - ids.begin());
}

// Logs the rows of `path` that the fit leaves out.
void log_unused(spdlog::level::level_enum level, const std::string& path, std::string_view reason,
                const std::vector<std::size_t>& lines) {
  constexpr std::size_t kMostNamed = 5;
  if (!lines.empty()) {
    const bool one = lines.size() == 1;
    spdlog::log(level, "{}: leaving out {} {} {} ({} {}{})", path, lines.size(),
                one ? "row" : "rows", reason, one ? "line" : "lines",
                fmt::join(std::span(lines).first(std::min(lines.size(), kMostNamed)), ", "),
                lines.size() > kMostNamed ? ", ..." : "");
  }
}

}  // namespace

Predictions read_predictions(const std::string& path) {
  Predictions predictions{path, {}};
  for_each_row(path, [&](const Row& row) {
    refuse_newer_result(row.fields);
    auto ids = to_option_ids(required_field(row.fields, "option_ids"), "option_ids");
    auto logits = to_logits(required_field(row.fields, "option_logits"), ids.size());
    predictions.rows.push_back(
        {row.line, row.text, row.id, std::move(ids), std::move(logits), to_setup(row.fields)});
  });
  return predictions;
}

DecisionSetup common_setup(const Predictions& predictions) {
  const Prediction& first = predictions.rows.front();
  for (const Prediction& row : predictions.rows) {
    if (row.setup != first.setup) {
      const bool same_prompt = row.setup.prompt_version == first.setup.prompt_version;
      const char* other_field = same_prompt ? "stabilize_order" : "prompt_version";
      fail(ErrorCode::kInvalidArgument,
           "{}, line {}: '{}' differs from line {}'s; one temperature fits one setup, so calibrate "
           "each apart",
           predictions.path, row.line, row.setup.model != first.setup.model ? "model" : other_field,
           first.line);
    }
  }
  return first.setup;
}

std::vector<LabelledDecision> label_predictions(const std::string& gold_path,
                                                const Predictions& predictions) {
  std::map<std::string, const Prediction*> unmatched;
  for (const Prediction& prediction : predictions.rows) {
    unmatched[prediction.id] = &prediction;
  }
  std::vector<LabelledDecision> labelled;
  std::map<std::string, std::string> families;  // The first spelling of each.
  std::vector<std::size_t> unlabelled;
  std::vector<std::size_t> soft;
  std::vector<std::size_t> unpredicted;
  for_each_row(gold_path, [&](const Row& row) {
    const auto match = unmatched.extract(row.id);
    const Json* label = find_in_any_case(row.fields, "label");
    const bool is_soft = find_in_any_case(row.fields, "target_distribution") != nullptr;
    if (is_soft || label == nullptr) {
      (is_soft ? soft : unlabelled).push_back(row.line);
      return;
    }
    const Json* listed = find_in_any_case(row.fields, "options");
    const auto options =
        listed == nullptr ? std::vector<std::string>() : to_option_ids(*listed, "options");
    const std::string answer = to_answer(*label, options);
    if (match.empty()) {
      unpredicted.push_back(row.line);
      return;
    }
    const Prediction& prediction = *match.mapped();
    if (!options.empty() && !std::ranges::is_permutation(options, prediction.option_ids)) {
      fail(ErrorCode::kInvalidArgument, "'options' has the ids {}, but line {} of {} has {}",
           options, prediction.line, predictions.path, prediction.option_ids);
    }
    const std::size_t index = find_answer(answer, prediction.option_ids);
    const std::string group = optional_name(&row.fields, "group_id");
    const std::string family = optional_name(&row.fields, "family");
    labelled.push_back({prediction.logits,
                        index,
                        {.answer = prediction.option_ids[index],
                         .family = families.try_emplace(spelling_key(family), family).first->second,
                         .group = group.empty() ? row.id : group}});
  });

  std::vector<std::size_t> without_gold;
  for (const Prediction& prediction : predictions.rows) {
    if (unmatched.contains(prediction.id)) {
      without_gold.push_back(prediction.line);
    }
  }
  log_unused(spdlog::level::warn, gold_path, "without a 'label'", unlabelled);
  log_unused(spdlog::level::warn, gold_path, "with a 'target_distribution'", soft);
  log_unused(spdlog::level::warn, gold_path, "whose 'id' has no prediction", unpredicted);
  log_unused(spdlog::level::info, predictions.path, "whose 'id' has no gold row", without_gold);
  if (labelled.empty()) {
    fail(ErrorCode::kInvalidArgument, "no row of {} has both a 'label' and an 'id' that is in {}",
         gold_path, predictions.path);
  }
  return labelled;
}

std::string format_calibrated(const Predictions& predictions, double temperature) {
  std::string text;
  for (const Prediction& prediction : predictions.rows) {
    Json row = parse_json_object(prediction.text);
    row["probabilities"] = scaled_probabilities(prediction.logits, temperature);
    row["probability_status"] = "temperature-scaled softmax over the options";
    row["calibration"] = {{"method", kCalibrationMethod}, {"temperature", temperature}};
    text += json_text(row) + "\n";
  }
  return text;
}

}  // namespace cairn
