#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdio>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/device_list.h"
#include "server/request_id.h"
#include "text/printable.h"

namespace cairn {
namespace {

struct Command {
  std::string_view name;
  void (*run)(Arguments);
  std::string_view summary;
};

std::vector<Command> commands() {
  return {
      {"serve", run_serve, "Serve a model over HTTP"},
      {"chat", run_chat, "Talk to a model in the terminal"},
      {"pull", run_pull, "Download or convert a model"},
      {"inspect", run_inspect, "Show a model's architecture and memory plan"},
      {"bench", run_bench, "Measure a model's speed"},
      {"perplexity", run_perplexity, "Measure a model's perplexity and KL divergence"},
      {"tune", run_tune, "Find the smallest cache that a model tolerates"},
      {"decide", run_decide, "Give the options of many questions their probabilities"},
      {"calibrate", run_calibrate, "Make the probabilities of decisions match their accuracy"},
      {"replay", run_replay, "Send a trace of requests to a server, and report its reuse"},
  };
}

void print_help() {
  fmt::print("Cairn runs language models on your own machine.\n\n");
  fmt::print("Usage: cairn COMMAND [FLAGS]\n\nCommands:\n");
  for (const Command& command : commands()) {
    fmt::print("  {:<12}{}\n", command.name, command.summary);
  }
  fmt::print(
      "\n'cairn COMMAND --help' shows its flags and examples; 'cairn --version' the version.\n");
}

bool asks_for_devices(const std::string& argument) {
  return argument == "--list-devices" || argument == "--list_devices";
}

void run(Arguments arguments) {
  const std::string name = arguments.empty() ? "help" : arguments.front();
  if (name == "help" || name == "--help" || name == "-h") {
    print_help();
    return;
  }
  if (name == "--version") {
    fmt::print("cairn {}\n", CAIRN_VERSION);
    return;
  }
  if (std::ranges::any_of(arguments, asks_for_devices)) {
    fmt::print("{}", list_devices());
    return;
  }
  const std::vector<Command> known = commands();
  const auto command = std::ranges::find(known, name, &Command::name);
  if (command == known.end()) {
    fail(ErrorCode::kInvalidArgument,
         "unknown command '{}'; start with one that 'cairn --help' lists, as in 'cairn serve'",
         name);
  }
  command->run(arguments.subspan(1));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail(ErrorCode::kIo, "cannot write the output; check that its disk has room");
  }
}

}  // namespace
}  // namespace cairn

int main(int argc, char** argv) {
  try {
    // Standard output carries only a command's result.
    spdlog::set_default_logger(spdlog::stderr_color_mt("cairn"));
    cairn::set_log_pattern("%H:%M:%S %^%l%$: %*%v");
    cairn::run(std::vector<std::string>(argv + 1, argv + argc));
    return 0;
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory; close other programs or use a smaller model\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", cairn::printable_error(error.what()).c_str());
  }
  return 1;
}
