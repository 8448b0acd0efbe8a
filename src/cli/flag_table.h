#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cairn {

struct FlagDescription {
  std::vector<std::string> names;  // A positional argument has one, without a dash.
  std::string value_name;          // Empty for a switch and for a positional argument.
  std::string help;                // Empty when --help leaves it out.
  std::vector<std::string> variables;
  std::string group;

  bool is_positional() const { return !names.front().starts_with('-'); }
};

// A command declares its flags as it starts, bound to its own variables. Given kAskForFlagTable as
// its one argument, it throws this from Flags::read, before it has done anything.
struct FlagTable {
  std::vector<FlagDescription> flags;
};

// No command line can hold a null character.
inline constexpr std::string_view kAskForFlagTable("\0flags", 6);

}  // namespace cairn
