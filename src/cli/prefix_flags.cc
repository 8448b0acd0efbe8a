#include "cli/prefix_flags.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>

namespace cairn {
namespace {

// Adds --NAME and --no-NAME, with their variables.
void add_on_and_off(Flags& flags, const std::string& name, const std::string& variable,
                    const std::string& help, const std::function<void(bool)>& set) {
  flags.add_switch({"--" + name, "on or off: " + help + " (default: on)", "LLAMA_ARG_" + variable},
                   [set](const std::string& value) { set(parse_bool(value)); });
  flags.add_switch({"--no-" + name, "", "LLAMA_ARG_NO_" + variable},
                   [set](const std::string& value) { set(!parse_bool(value)); });
}

// As in llama.cpp, any negative number lifts the cap.
std::size_t parse_cap(const std::string& value) {
  if (value.starts_with('-') && parse_number<std::int64_t>(value) < 0) {
    return std::numeric_limits<std::size_t>::max();
  }
  return parse_size(value);
}

}  // namespace

void add_prefix_flags(Flags& flags, PrefixOptions& prefix, GenerationOptions& generation) {
  flags.group("Prefix cache");
  add_on_and_off(
      flags, "cache-prompt", "CACHE_PROMPT", "reuse what earlier requests computed", [&](bool on) {
        generation.changes.emplace_back([on](Request& request) { request.cache.enabled = on; });
      });
  flags.add({"-cram,--cache-ram",
             "The most memory for cached states, in MiB or as 1.5G; -1 for no cap, 0 for none "
             "(default: 8 GiB beyond one whole context)",
             "LLAMA_ARG_CACHE_RAM"},
            "SIZE", [&](const std::string& value) { prefix.bytes = parse_cap(value); });
  flags.add({"-cpent,--checkpoint-every-n-tokens",
             "Tokens between rolling checkpoints; -1 or 0 for none (default: 4096)",
             "LLAMA_ARG_CHECKPOINT_EVERY_NT"},
            "N", [&](const std::string& value) {
              prefix.checkpoint_tokens =
                  static_cast<std::size_t>(std::max(parse_number<int>(value), 0));
            });
  flags.add({"--boundary-states", "How many system prompts' states are evicted last (default: 4)",
             "LLAMA_ARG_BOUNDARY_STATES,SPLASH_BOUNDARY_STATES"},
            "N", prefix.boundaries, 0, 1000000);
  add_on_and_off(flags, "state-hints", "STATE_HINTS", "save states where messages start and end",
                 [&](bool on) { prefix.hints = on; });
  add_on_and_off(flags, "idle-prefill", "IDLE_PREFILL", "read a chat's history ahead while idle",
                 [&](bool on) { prefix.idle_prefill = on; });
  flags.after_parsing([&] {
    if (prefix.bytes == 0U) {
      spdlog::warn("--cache-ram 0 keeps no state in memory, not even for a chat's next turn");
    }
  });
}

}  // namespace cairn
