#pragma once

#include <string>

namespace cairn {

// Each completes every command and the flags that its --help lists, and paths where one is wanted.
std::string bash_completions();
std::string zsh_completions();
std::string fish_completions();

}  // namespace cairn
