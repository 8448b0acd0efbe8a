#include <fmt/ranges.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdio>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "cli/command_table.h"
#include "cli/device_list.h"
#include "server/request_id.h"
#include "text/printable.h"

namespace cairn {
namespace {

void print_help() {
  fmt::print("Cairn runs language models on your own machine.\n\n");
  fmt::print("Usage: cairn COMMAND [FLAGS]\n\nCommands:\n");
  for (const Command& command : commands()) {
    fmt::print("  {:<13}{}\n", command.name, command.summary);
  }
  fmt::print(
      "\n'cairn COMMAND --help' shows its flags and examples; 'cairn --version' the version.\n");
}

bool asks_for_devices(const std::string& argument) {
  return argument == "--list-devices" || argument == "--list_devices";
}

bool asks_for_help(const std::string& argument) {
  return argument == "help" || argument == "--help" || argument == "-h";
}

void run_command(Arguments arguments) {
  const std::string second = arguments.size() > 1 ? arguments[1] : "";
  std::vector<std::string_view> second_words;
  for (const Command& command : commands()) {
    if (command.first_word() != arguments.front()) {
      continue;
    }
    if (command.second_word().empty() || command.second_word() == second) {
      command.run(arguments.subspan(command.second_word().empty() ? 1 : 2));
      return;
    }
    second_words.push_back(command.second_word());
  }
  if (second_words.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "unknown command '{}'; start with one that 'cairn --help' lists, as in 'cairn serve'",
         arguments.front());
  }
  if (!asks_for_help(second)) {
    fail(ErrorCode::kInvalidArgument, "'cairn {}' must be followed by '{}'", arguments.front(),
         fmt::join(second_words, "' or '"));
  }
  print_help();
}

void run(Arguments arguments) {
  const std::string name = arguments.empty() ? "help" : arguments.front();
  if (asks_for_help(name)) {
    print_help();
  } else if (name == "--version") {
    fmt::print("cairn {}\n", CAIRN_VERSION);
  } else if (std::ranges::any_of(arguments, asks_for_devices)) {
    fmt::print("{}", list_devices());
  } else {
    run_command(arguments);
  }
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
