#pragma once

#include <string_view>
#include <vector>

#include "cli/flag_table.h"
#include "cli/flags.h"

namespace cairn {

struct Command {
  std::string_view name;  // One word, or two as in "models list".
  void (*run)(Arguments);
  std::string_view summary;

  std::string_view first_word() const { return name.substr(0, name.find(' ')); }
  // Empty for a name of one word.
  std::string_view second_word() const;
  // What it would parse. It does not run.
  std::vector<FlagDescription> flags() const;
};

// In the order of --help.
std::vector<Command> commands();

}  // namespace cairn
