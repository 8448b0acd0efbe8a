#include <nlohmann/json.hpp>

#include <string>

#include "base/ascii.h"
#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/completion_scripts.h"

namespace cairn {
namespace {

std::string commands_as_json() {
  using nlohmann::ordered_json;
  ordered_json list = ordered_json::array();
  for (const Command& command : commands()) {
    ordered_json flags = ordered_json::array();
    for (const FlagDescription& flag : command.flags()) {
      flags.push_back({{"names", flag.names},
                       {"value", flag.value_name},
                       {"variables", flag.variables},
                       {"group", flag.group},
                       {"help", flag.help}});
    }
    list.push_back({{"name", command.name}, {"summary", command.summary}, {"flags", flags}});
  }
  return list.dump(2) + "\n";
}

std::string completions_for(const std::string& shell) {
  const std::string name = lower_case(shell);
  if (name == "bash") {
    return bash_completions();
  }
  if (name == "zsh") {
    return zsh_completions();
  }
  if (name == "fish") {
    return fish_completions();
  }
  if (name != "json") {
    fail(ErrorCode::kInvalidArgument, "expected bash, zsh, fish or json, got '{}'", shell);
  }
  return commands_as_json();
}

}  // namespace

void run_completions(Arguments arguments) {
  std::string shell;
  Flags flags("completions", "Print a script with which a shell completes commands and flags.",
              {"source <(cairn completions bash)", "source <(cairn completions zsh)",
               "cairn completions fish | source"});
  flags.add_positional("SHELL", "bash, zsh or fish; json lists every command and flag", shell);
  if (flags.parse(arguments)) {
    fmt::print("{}", completions_for(shell));
  }
}

}  // namespace cairn
