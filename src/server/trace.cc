#include "server/trace.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "server/json_fields.h"

namespace cairn {
namespace {

constexpr int kVersion = 1;
// How trace_line starts a record.
constexpr std::string_view kOpening = R"({"version":1,"time":)";
constexpr std::size_t kMostBadLinesListed = 10;

bool ends_too_early(std::string_view line) {
  try {
    std::ignore = Json::parse(line, [](int, Json::parse_event_t, Json&) { return false; });
    return false;
  } catch (const Json::parse_error& error) {
    return error.byte > line.size();
  } catch (const Json::exception&) {
    return false;
  }
}

// A restarted server appends after a cut record, so those may lie anywhere in the file.
bool is_cut(std::string_view line, bool is_unterminated) {
  const bool is_recorded = line.starts_with(kOpening) || kOpening.starts_with(line);
  return (is_recorded || is_unterminated) && ends_too_early(line);
}

// The JSON parser sees one line, and calls it the first.
std::string complaint(std::size_t number, std::string cause) {
  constexpr std::string_view kParsersLine = "line 1, ";
  if (const std::size_t at = cause.find(kParsersLine); at != std::string::npos) {
    cause.erase(at, kParsersLine.size());
  }
  return fmt::format("\n  line {}: {}", number, cause);
}

TracedRequest parse_request(std::string_view line, std::size_t number) {
  const Json record = parse_json_object(line, "it");
  const JsonFields fields(record);
  if (fields.find("messages") != nullptr) {
    return {number, "/v1/chat/completions", std::string(line)};
  }
  const std::optional<std::int64_t> version = fields.integer("version", 1);
  if (!version) {
    fail(ErrorCode::kInvalidArgument,
         "it has neither a record's 'version' nor a chat request's 'messages'");
  }
  if (*version > kVersion) {
    fail(ErrorCode::kUnsupported, "it has version {}, and this Cairn reads up to {}; upgrade Cairn",
         *version, kVersion);
  }
  const Json& route = fields.required("route");
  if (!route.is_string() || !is_generating_route(route.get_ref<const std::string&>())) {
    fail_field("route", "a path that generates, such as /v1/chat/completions", route);
  }
  const Json& body = fields.required("body");
  if (!body.is_object()) {
    fail_field("body", "an object", body);
  }
  return {number, route.get<std::string>(), json_text(body)};
}

}  // namespace

bool is_generating_route(std::string_view path) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"/completion", "/completions", "/responses", "/messages", "/systemone"});
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '_' || c == '-';
  };
  return path.starts_with('/') && std::ranges::all_of(path, is_plain) &&
         std::ranges::any_of(kEndings, [&](std::string_view end) { return path.ends_with(end); });
}

std::string trace_line(std::string_view route, std::string_view body,
                       std::chrono::system_clock::time_point arrival) {
  Json request = parse_json_object(body);
  request.erase("api_key");  // Some clients repeat their key here.
  const std::chrono::duration<double> seconds = arrival.time_since_epoch();
  return fmt::format("{}{:.3f},\"route\":{},\"body\":{}}}\n", kOpening, seconds.count(),
                     json_string(route), json_text(request));
}

Trace parse_trace(std::string_view text, std::string_view name) {
  Trace trace;
  std::size_t bad_lines = 0;
  std::string complaints;
  for (std::size_t start = 0, number = 1; start < text.size(); ++number) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    const std::string_view line = text.substr(start, end - start);
    start = end + 1;
    if (line.find_first_not_of(" \t") == std::string_view::npos) {
      continue;
    }
    try {
      trace.requests.push_back(parse_request(line, number));
    } catch (const Error& error) {
      if (is_cut(line, end == text.size())) {
        trace.cut_lines.push_back(number);
      } else if (++bad_lines <= kMostBadLinesListed) {
        complaints += complaint(number, error.what());
      }
    }
  }
  if (bad_lines > 0) {
    fail(ErrorCode::kInvalidArgument, "{} has {} bad line{}; a trace holds one request a line{}",
         name, bad_lines, bad_lines == 1 ? "" : "s", complaints);
  }
  return trace;
}

}  // namespace cairn
