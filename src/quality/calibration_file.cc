#include "quality/calibration_file.h"

#include <nlohmann/json.hpp>

#include <string_view>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json_member.h"
#include "base/text_file.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "cairn-calibration";
constexpr std::size_t kVersion = 1;
constexpr int kDeepestCalibration = 64;

// An object copies its members as it grows, and copying recurses.
bool refuse_deep_nesting(int depth, Json::parse_event_t /*event*/, const Json& /*parsed*/) {
  if (depth > kDeepestCalibration) {
    fail(ErrorCode::kInvalidArgument, "it nests more than {} levels deep", kDeepestCalibration);
  }
  return true;
}

void expect(bool holds, std::string_view name, std::string_view wanted) {
  if (!holds) {
    fail(ErrorCode::kInvalidArgument, "{:?} must be {}", name, wanted);
  }
}

std::string read_name(const Json& object, std::string_view name) {
  const Json* field = find_in_any_case(object, name);
  expect(field == nullptr || field->is_string(), name, "a string");
  return field == nullptr ? "" : field->get<std::string>();
}

std::optional<std::size_t> read_count(const Json& object, std::string_view name) {
  const Json* field = find_in_any_case(object, name);
  expect(field == nullptr || field->is_number_unsigned(), name, "a whole number");
  return field == nullptr ? std::nullopt : std::optional(field->get<std::size_t>());
}

Calibration to_calibration(const Json& file) {
  const Json* format = find_in_any_case(file, "format");
  if (format == nullptr || !format->is_string() ||
      lower_case(format->get<std::string>()) != kFormat) {
    fail(ErrorCode::kInvalidArgument,
         "its \"format\" is not {:?}; give the file that 'cairn calibrate -o' wrote", kFormat);
  }
  const std::optional<std::size_t> version = read_count(file, "version");
  expect(version.has_value(), "version", "a whole number");
  if (version != kVersion) {
    fail(ErrorCode::kUnsupported,
         "it has version {}, and this Cairn reads version {}; update Cairn or calibrate again",
         *version, kVersion);
  }
  const Json* temperature = find_in_any_case(file, "temperature");
  expect(temperature != nullptr && temperature->is_number() &&
             temperature->get<double>() >= kLowestTemperature &&
             temperature->get<double>() <= kHighestTemperature,
         "temperature",
         fmt::format("a number from {} to {}", kLowestTemperature, kHighestTemperature));
  Calibration calibration{.temperature = temperature->get<double>()};
  if (const Json* fitted_on = find_in_any_case(file, "fitted_on")) {
    expect(fitted_on->is_object(), "fitted_on", "an object");
    calibration.fitted_on = {read_name(*fitted_on, "model"),
                             read_name(*fitted_on, "prompt_version"),
                             read_count(*fitted_on, "stabilize_order")};
    calibration.rows = read_count(*fitted_on, "rows").value_or(0);
  }
  return calibration;
}

}  // namespace

Calibration read_calibration(const std::string& path) {
  const std::string text = read_text_file(path);
  try {
    return to_calibration(Json::parse(text, refuse_deep_nesting));
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    fail(ErrorCode::kInvalidArgument, "{}: it is not JSON: {}", path,
         what.substr(what.find(' ') + 1));
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", path, error.what());
  }
}

std::string format_calibration(const Calibration& calibration) {
  const DecisionSetup& setup = calibration.fitted_on;
  Json fitted_on = {{"rows", calibration.rows}};
  if (!setup.model.empty()) {
    fitted_on["model"] = setup.model;
  }
  if (!setup.prompt_version.empty()) {
    fitted_on["prompt_version"] = setup.prompt_version;
  }
  if (setup.stabilize_order) {
    fitted_on["stabilize_order"] = *setup.stabilize_order;
  }
  const Json file = {{"format", kFormat},
                     {"version", kVersion},
                     {"temperature", calibration.temperature},
                     {"fitted_on", fitted_on}};
  return file.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::vector<std::string> calibration_warnings(const Calibration& calibration,
                                              const DecisionSetup& used) {
  std::vector<std::string> warnings;
  const auto compare = [&](std::string_view what, const auto& fitted, const auto& actual) {
    if (fitted != actual) {
      warnings.push_back(fmt::format(
          "the calibration was fitted with {} {}, not {}, so it may not hold; calibrate again",
          what, fitted, actual));
    }
  };
  const auto compare_names = [&](std::string_view what, const std::string& fitted,
                                 const std::string& actual) {
    if (!fitted.empty() && !actual.empty()) {
      compare(what, fmt::format("{:?}", fitted), fmt::format("{:?}", actual));
    }
  };
  const DecisionSetup& fitted = calibration.fitted_on;
  compare_names("the model", fitted.model, used.model);
  compare_names("the prompt", fitted.prompt_version, used.prompt_version);
  if (fitted.stabilize_order && used.stabilize_order) {
    compare("--stabilize-order", *fitted.stabilize_order, *used.stabilize_order);
  }
  return warnings;
}

}  // namespace cairn
