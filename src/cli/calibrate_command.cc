#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>
#include <list>
#include <optional>
#include <string>

#include "base/atomic_file.h"
#include "cli/calibration_report.h"
#include "cli/calibration_rows.h"
#include "cli/commands.h"
#include "cli/output_files.h"
#include "quality/reliability_chart.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

struct CalibrateOptions {
  std::string gold;
  std::string predictions;
  std::string apply_to;
  std::optional<double> temperature;
  std::uint64_t seed = 1;
  std::string output;
  std::string report;
  std::string chart;
  std::string calibrated;
  bool overwrite = false;
};

void check_combination(const CalibrateOptions& options) {
  const auto require = [](bool holds, std::string_view advice) {
    if (!holds) {
      fail(ErrorCode::kInvalidArgument, "{}", advice);
    }
  };
  require(options.temperature || !options.gold.empty(),
          "give the labelled rows with --gold, or a --temperature to apply");
  require(!options.predictions.empty() || (options.gold.empty() && !options.apply_to.empty()),
          "give the results of 'cairn decide' with --predictions");
  require(options.apply_to.empty() || !options.calibrated.empty(),
          "--apply-to needs --calibrated-out");
  if (options.gold.empty()) {
    require(options.report.empty() && options.chart.empty(), "--report and --chart need --gold");
    require(!options.calibrated.empty() || !options.output.empty(),
            "--temperature needs --calibrated-out, -o or --gold");
  }
}

void check_outputs(const CalibrateOptions& options) {
  for (const auto& [flag, path] : {std::pair{"-o", options.output},
                                   {"--report", options.report},
                                   {"--chart", options.chart},
                                   {"--calibrated-out", options.calibrated}}) {
    if (path.empty()) {
      continue;
    }
    const fs::file_status status = fs::symlink_status(path);
    if (!fs::path(path).has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
      fail(ErrorCode::kInvalidArgument, "{} needs a plain file's name, and {} is not one", flag,
           path);
    }
    if (fs::exists(status) && !options.overwrite) {
      fail(ErrorCode::kIo, "{} exists; choose another {} or add --overwrite", path, flag);
    }
  }
}

CalibrationStudy run_study(const CalibrateOptions& options, const Predictions& predictions) {
  const std::vector<LabelledDecision> rows = label_predictions(options.gold, predictions);
  if (options.temperature) {
    return study_given_temperature(rows, *options.temperature, options.seed);
  }
  const std::string& group = rows.front().kind.group;
  if (std::ranges::all_of(rows, [&](const auto& row) { return row.kind.group == group; })) {
    fail(ErrorCode::kInvalidArgument,
         "the labelled rows are all in the group {:?}, so none is left to check a fit on; add rows "
         "with another 'group_id'",
         group);
  }
  return study_fitted_temperature(rows, options.seed);
}

// Files that appear only once all of them are written.
class Outputs {
 public:
  // An empty path asks for no file.
  void add(const std::string& path, const auto& make_text) {
    if (!path.empty()) {
      const std::string text = make_text();
      files_.emplace_back(path).write(std::as_bytes(std::span(text)));
    }
  }

  void commit() {
    for (AtomicFile& file : files_) {
      file.commit();
    }
  }

 private:
  std::list<AtomicFile> files_;
};

std::string apply_calibration(const Calibration& calibration, const Predictions& predictions) {
  for (const std::string& warning : calibration_warnings(calibration, common_setup(predictions))) {
    spdlog::warn("{}: {}", predictions.path, warning);
  }
  return format_calibrated(predictions, calibration.temperature);
}

void calibrate(const CalibrateOptions& options) {
  const Predictions predictions =
      read_predictions(options.predictions.empty() ? options.apply_to : options.predictions);
  Calibration calibration{options.temperature.value_or(1), common_setup(predictions)};
  Outputs outputs;
  std::string summary;
  if (!options.gold.empty()) {
    const CalibrationStudy study = run_study(options, predictions);
    calibration.temperature = study.temperature;
    calibration.rows = options.temperature ? 0 : study.before.overall.rows;
    for (const std::string& warning : study_warnings(study)) {
      spdlog::warn("{}", warning);
    }
    summary = format_study(study);
    const std::string gold_name = fs::path(options.gold).filename();
    const std::string predictions_name = fs::path(options.predictions).filename();
    const std::string& model = calibration.fitted_on.model;
    outputs.add(options.report, [&] { return format_report(study, gold_name, predictions_name); });
    outputs.add(options.chart, [&] {
      return draw_reliability(
          fmt::format("{} on {}", model.empty() ? predictions_name : model, gold_name), study);
    });
  }
  outputs.add(options.output, [&] { return format_calibration(calibration); });
  outputs.add(options.calibrated, [&] {
    const bool apart = !options.apply_to.empty() && !options.predictions.empty();
    return apart ? apply_calibration(calibration, read_predictions(options.apply_to))
                 : apply_calibration(calibration, predictions);
  });
  outputs.commit();
  fmt::print("{}", summary);
  if (!options.output.empty()) {
    spdlog::info("give decide or serve --calibration {}", options.output);
  }
}

}  // namespace

void run_calibrate(Arguments arguments) {
  CalibrateOptions options;
  Flags flags("calibrate",
              "Fit the temperature that makes the probabilities of decisions match their accuracy.",
              {"cairn calibrate --gold rows.jsonl --predictions results.jsonl -o calibration.json",
               "cairn calibrate --temperature 1.5 --predictions results.jsonl --calibrated-out "
               "scaled.jsonl"});
  flags.group("Input");
  flags.add({"--gold", "JSON Lines with each row's id and label"}, "FILE", options.gold);
  flags.add({"--predictions", "The results of 'cairn decide' for those rows"}, "FILE",
            options.predictions);
  flags.add({"--temperature", "Use this temperature instead of fitting one"}, "T",
            [&](const std::string& value) {
              options.temperature = parse_number(value, kLowestTemperature, kHighestTemperature);
            });
  flags.add({"--apply-to", "The results for --calibrated-out (default: --predictions)"}, "FILE",
            options.apply_to);
  flags.add({"-s,--seed", "For the folds and the intervals (default: 1)"}, "N", options.seed);
  flags.group("Output");
  flags.add({"-o,--output", "The calibration, for --calibration in decide and serve"}, kOutputFile,
            options.output);
  flags.add({"--report", "The figures, as JSON"}, kOutputFile, options.report);
  flags.add({"--chart", "A reliability diagram, as SVG"}, kOutputFile, options.chart);
  flags.add({"--calibrated-out", "The results again, with calibrated probabilities"}, kOutputFile,
            options.calibrated);
  flags.add_switch({"--overwrite", "Replace outputs that exist"}, options.overwrite);
  if (flags.parse(arguments)) {
    check_combination(options);
    check_outputs(options);
    calibrate(options);
  }
}

}  // namespace cairn
