#include <spdlog/spdlog.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/ascii.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/replay_session.h"
#include "cli/text_file.h"

namespace cairn {
namespace {

std::vector<TracedRequest> read_requests(const std::string& path) {
  Trace trace = parse_trace(read_text_file(path), path);
  for (const std::size_t line : trace.cut_lines) {
    spdlog::warn("line {} of {} is cut short, and is left out", line, path);
  }
  if (trace.requests.empty()) {
    fail(ErrorCode::kInvalidArgument, "{} holds no requests; record some with {}", path,
         "'cairn serve --record-trace FILE'");
  }
  return std::move(trace.requests);
}

bool names_json(const std::string& format) {
  const std::string name = lower_case(format);
  if (name != "md" && name != "json") {
    fail(ErrorCode::kInvalidArgument, "expected md or json, got '{}'", format);
  }
  return name == "json";
}

}  // namespace

void run_replay(Arguments arguments) {
  std::string path;
  ReplayOptions options;
  bool as_json = false;
  Flags flags("replay",
              "Send a trace of requests to an OpenAI-compatible server, and report how much of "
              "each prompt it reused.",
              {"cairn replay trace.jsonl --max-tokens 1",
               "cairn replay trace.jsonl --url http://127.0.0.1:9000 -o json"});
  flags.add_positional("TRACE", "What 'serve --record-trace' wrote, or one chat request a line",
                       path);
  flags.add({"--url", "The server (default: " + options.url + ")"}, "URL", options.url);
  flags.add({"--api-key", "The server's key"}, "KEY", options.api_key);
  flags.add({"--model", "The model to ask for (default: each request's own)"}, "NAME",
            options.model);
  flags.add({"-n,--max-tokens", "The longest answer (default: each request's own limit)"}, "N",
            [&](const std::string& value) { options.max_tokens = parse_number<int>(value, 1); });
  flags.add({"-o,--output", "md or json (default: md)"}, "FORMAT",
            [&](const std::string& value) { as_json = names_json(value); });
  if (!flags.parse(arguments)) {
    return;
  }

  ReplaySession session(options);
  const std::vector<TracedRequest> requests = read_requests(path);
  std::vector<ReplayedRequest> results;
  const auto print_results = [&] {
    if (!results.empty()) {
      fmt::print("{}", as_json ? replay_json(results) : replay_table(results));
    }
  };
  std::size_t failed = 0;
  for (const TracedRequest& request : requests) {
    if (is_terminal(stderr)) {
      spdlog::info("request {} of {}", results.size() + 1, requests.size());
    }
    try {
      results.push_back(session.send(request));
    } catch (const Error& error) {
      print_results();
      fail(error.code(), "stopped at line {}: {}", request.line, error.what());
    }
    if (const std::string& error = results.back().usage.error; !error.empty()) {
      spdlog::warn("line {} failed: {:?}", request.line, error);
      ++failed;
    }
  }
  print_results();
  if (failed > 0) {
    fail(ErrorCode::kNetwork, "{} of {} requests failed, and the totals leave them out", failed,
         requests.size());
  }
}

}  // namespace cairn
