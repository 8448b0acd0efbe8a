#include "cli/calibration_report.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cli/table.h"
#include "quality/calibration_file.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kEnoughRows = 100;
constexpr std::size_t kEnoughGroups = 20;

bool is_fitted(const CalibrationStudy& study) {
  return !study.folds.temperatures.empty();
}

std::string cell(const Figure& figure) {
  return fmt::format("{:.3f} ({:.3f} to {:.3f})", figure.value, figure.low, figure.high);
}

std::string family_table(const CalibrationStudy& study) {
  std::vector<std::vector<std::string>> rows = {
      {"Family", "Rows", "Balanced accuracy", "ECE before", "ECE after"}};
  for (const auto& [name, before] : study.before.families) {
    // Quoted, so that a name's control characters stay text.
    rows.push_back({fmt::format("{:?}", name), std::to_string(before.rows),
                    cell(before.balanced_accuracy), cell(before.ece),
                    cell(study.after.families.at(name).ece)});
  }
  return format_table(rows);
}

Json to_json(const Figure& figure) {
  return {{"value", figure.value}, {"ci95", Json::array({figure.low, figure.high})}};
}

void add_assessment(Json& report, const std::string& suffix, const Assessment& assessment) {
  report["nll" + suffix] = to_json(assessment.overall.nll);
  report["brier" + suffix] = to_json(assessment.overall.brier);
  report["ece" + suffix] = to_json(assessment.overall.ece);
  Json families = Json::object();
  for (const auto& [name, figures] : assessment.families) {
    families[name] = {{"n", figures.rows},
                      {"balanced_accuracy", figures.balanced_accuracy.value},
                      {"nll", figures.nll.value},
                      {"brier", figures.brier.value},
                      {"ece", figures.ece.value}};
  }
  report["per_family" + suffix] = families;
  Json bins = Json::array();
  for (const ReliabilityBin& bin : assessment.bins) {
    bins.push_back({{"lower", bin.lower},
                    {"upper", bin.upper},
                    {"n", bin.rows},
                    {"mean_confidence", bin.confidence},
                    {"accuracy", bin.accuracy}});
  }
  report["reliability_bins" + suffix] = bins;
}

}  // namespace

std::string format_study(const CalibrationStudy& study) {
  const Figures& before = study.before.overall;
  const Figures& after = study.after.overall;
  const auto row = [&](const char* name, Figure Figures::* figure) {
    return std::vector<std::string>{name, cell(before.*figure), cell(after.*figure)};
  };
  std::string text = fmt::format(
      "Temperature {:.4g}, {} on {} rows in {} groups. Intervals are 95%.\n\n", study.temperature,
      is_fitted(study) ? "fitted" : "tried", before.rows, before.groups);
  text += format_table({{"Figure", "Before", is_fitted(study) ? "After, out of fold" : "After"},
                        row("Accuracy", &Figures::accuracy),
                        row("Balanced accuracy", &Figures::balanced_accuracy),
                        row("NLL", &Figures::nll),
                        row("Brier score", &Figures::brier),
                        row("ECE", &Figures::ece)});
  return study.before.families.empty() ? text : text + "\n" + family_table(study);
}

std::string format_report(const CalibrationStudy& study, const std::string& gold_name,
                          const std::string& predictions_name) {
  const Figures& before = study.before.overall;
  Json report = {{"format", "cairn-calibration-report"},
                 {"version", 1},
                 {"method", kCalibrationMethod},
                 {"gold", gold_name},
                 {"predictions", predictions_name},
                 {"rows", before.rows},
                 {"groups", before.groups},
                 {"shipped_temperature", study.temperature},
                 {"warnings", study_warnings(study)},
                 {"accuracy_unchanged", before.accuracy.value},
                 {"accuracy", to_json(before.accuracy)},
                 {"balanced_accuracy", to_json(before.balanced_accuracy)},
                 {"balanced_accuracy_by_chance", before.chance},
                 {"improvement_ci_separated", study.after.overall.ece.high < before.ece.low}};
  add_assessment(report, "_uncalibrated", study.before);
  add_assessment(report, "_calibrated_out_of_fold", study.after);
  report["cv"] = {{"folds", study.folds.temperatures.size()},
                  {"seed", study.seed},
                  {"fold_temperatures", study.folds.temperatures},
                  {"fold_groups", study.folds.of_group}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::vector<std::string> study_warnings(const CalibrationStudy& study) {
  const Figures& figures = study.before.overall;
  std::vector<std::string> warnings;
  if (figures.rows < kEnoughRows || figures.groups < kEnoughGroups) {
    warnings.push_back(
        fmt::format("{} rows in {} groups are too few to trust the figures; label at least {} rows "
                    "in {} groups",
                    figures.rows, figures.groups, kEnoughRows, kEnoughGroups));
  }
  if (is_fitted(study) && study.temperature == kLowestTemperature) {
    warnings.push_back(fmt::format(
        "the temperature is at its lower bound, {}: the model makes too few mistakes here to "
        "calibrate on, so add harder rows",
        kLowestTemperature));
  }
  if (is_fitted(study) && study.temperature == kHighestTemperature) {
    warnings.push_back(
        fmt::format("the temperature is at its upper bound, {}: the logits say little about the "
                    "labels, so check the labels and the question",
                    kHighestTemperature));
  }
  if (figures.balanced_accuracy.low <= figures.chance) {
    warnings.push_back(fmt::format(
        "the balanced accuracy, {}, is not clearly above the {:.3f} of guessing, and no "
        "temperature changes an answer",
        cell(figures.balanced_accuracy), figures.chance));
  }
  return warnings;
}

}  // namespace cairn
