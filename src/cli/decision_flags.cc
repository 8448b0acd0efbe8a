#include "cli/decision_flags.h"

#include <spdlog/spdlog.h>

#include "cli/text_file.h"

namespace cairn {
namespace {

constexpr std::size_t kMostOrders = 64;

}  // namespace

void add_decision_flags(Flags& flags, DecisionSettings& settings) {
  flags.group("Decisions");
  flags.add({"--calibration", "A temperature for the probabilities, from 'cairn calibrate'",
             "LLAMA_ARG_CALIBRATION"},
            "FILE",
            [&](const std::string& path) { settings.calibration = read_calibration(path); });
  flags.add({"--stabilize-order", "Average over this many orders of the options (default: 1)",
             "LLAMA_ARG_STABILIZE_ORDER"},
            "K", settings.orders, 1, kMostOrders);
  flags.add({"--decision-prompt", "Another wording for decisions; see docs/systemone.md",
             "LLAMA_ARG_DECISION_PROMPT"},
            "FILE", [&](const std::string& path) {
              settings.prompt = DecisionPrompt::parse(read_text_file(path));
            });
}

void warn_of_foreign_calibration(const DecisionSettings& settings, const std::string& model) {
  if (!settings.calibration) {
    return;
  }
  const DecisionSetup used{model, settings.prompt.version(), settings.orders};
  for (const std::string& warning : calibration_warnings(*settings.calibration, used)) {
    spdlog::warn("{}", warning);
  }
}

}  // namespace cairn
