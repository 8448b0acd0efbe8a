#include "cli/reasoning_flags.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

namespace cairn {
namespace {

Flag flag_for(const LoopGuardField& field) {
  std::string name = fmt::format("--{}", field.name);
  std::ranges::replace(name, '_', '-');
  return with_variable(
      name, fmt::format("{} (default: {})", field.help, LoopGuardOptions().*field.member));
}

}  // namespace

void add_reasoning_flags(Flags& flags, GenerationOptions& generation) {
  const auto options = std::make_shared<ReasoningOptions>();
  flags.group("Reasoning");
  flags.add(
      {"--reasoning-format",
       "Where Chat Completions put it: auto, deepseek, deepseek-legacy or none (default: auto)",
       "LLAMA_ARG_THINK"},
      "FORMAT", [&generation](const std::string& value) {
        generation.reasoning_format = reasoning_format_named(value);
      });
  flags.add({"--reasoning-budget",
             "The most tokens of reasoning; 0 ends it at once (default: -1, no limit)",
             "LLAMA_ARG_THINK_BUDGET"},
            "N", [options](const std::string& value) {
              const auto budget = parse_number<std::int32_t>(value, -1);
              options->budget = budget < 0 ? std::nullopt : std::optional<std::size_t>(budget);
            });
  flags.add({"--reasoning-budget-message", "What ends reasoning that is cut short (default: none)",
             "LLAMA_ARG_THINK_BUDGET_MESSAGE"},
            "TEXT", [options](const std::string& value) { options->closing_message = value; });
  flags.add({"--reasoning-loop-guard",
             "What to do about a loop: off, force-close or stop (default: force-close)",
             "LLAMA_ARG_REASONING_LOOP_GUARD"},
            "ACTION", [options](const std::string& value) {
              options->guard.action = loop_action_named(value);
            });
  for (const LoopGuardField& field : loop_guard_fields()) {
    flags.add(flag_for(field), "N", [options, &field](const std::string& value) {
      options->guard.*field.member =
          static_cast<std::size_t>(parse_number(value, field.least, field.most));
    });
  }
  flags.after_parsing([options] { options->guard.check(); });
  generation.changes.emplace_back([options](Request& request) { request.reasoning = *options; });
}

}  // namespace cairn
