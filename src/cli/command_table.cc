#include "cli/command_table.h"

#include <algorithm>
#include <source_location>
#include <string>
#include <utility>

#include "cli/commands.h"

namespace cairn {

std::string_view Command::second_word() const {
  return name.substr(std::min(first_word().size() + 1, name.size()));
}

std::vector<FlagDescription> Command::flags() const {
  try {
    run(std::vector{std::string(kAskForFlagTable)});
  } catch (FlagTable& table) {
    return std::move(table.flags);
  }
  abort_on_broken_invariant("a command reads its flags first", std::source_location::current());
}

std::vector<Command> commands() {
  return {
      {"serve", run_serve, "Serve a model over HTTP"},
      {"chat", run_chat, "Talk to a model in the terminal"},
      {"pull", run_pull, "Download or convert a model"},
      {"models list", run_models_list, "List the downloaded models"},
      {"models rm", run_models_rm, "Delete a downloaded model"},
      {"inspect", run_inspect, "Show a model's architecture and memory plan"},
      {"bench", run_bench, "Measure a model's speed"},
      {"perplexity", run_perplexity, "Measure a model's perplexity and KL divergence"},
      {"tune", run_tune, "Find the smallest cache that a model tolerates"},
      {"decide", run_decide, "Give the options of many questions their probabilities"},
      {"calibrate", run_calibrate, "Make the probabilities of decisions match their accuracy"},
      {"replay", run_replay, "Send a trace of requests to a server, and report its reuse"},
      {"completions", run_completions, "Print a completion script for a shell"},
  };
}

}  // namespace cairn
