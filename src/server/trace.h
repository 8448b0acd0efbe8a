#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace cairn {

// A trace is JSON Lines, one request a line. docs/replay.md defines the format.

struct TracedRequest {
  std::size_t line = 0;  // From 1.
  std::string route;
  std::string body;  // One JSON object.
};

struct Trace {
  std::vector<TracedRequest> requests;
  std::vector<std::size_t> cut_lines;  // Records whose writing was interrupted.
};

// Whether a POST to this path runs the model on a prompt, in any dialect.
bool is_generating_route(std::string_view path);

// One record with its line break. Throws kInvalidArgument unless `body` is a JSON object.
std::string trace_line(std::string_view route, std::string_view body,
                       std::chrono::system_clock::time_point arrival);

// `text` has LF line breaks. Throws kInvalidArgument, which calls it `name` and lists its bad
// lines.
Trace parse_trace(std::string_view text, std::string_view name);

}  // namespace cairn
