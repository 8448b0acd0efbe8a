// JSON Schema's string formats. Each pattern takes the usual spellings and none that is invalid.

#include <fmt/format.h>

#include <map>
#include <string>

#include "text/grammar/regex.h"

namespace cairn {
namespace {

std::string date() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";  // 04, 08, ... 96.
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string day =
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  return fmt::format(R"(({0}-{1}|(\d\d{2}|{2}00)-02-29))", year, day, fourth);
}

std::string time_of_day() {
  return fmt::format(R"({0}:[0-5]\d(\.\d{{1,9}})?(Z|[-+]{0}))", R"(([01]\d|2[0-3]):[0-5]\d)");
}

// RFC 3339, appendix A: no unit may be skipped between two others.
std::string duration() {
  const std::string number = R"(\d{1,9})";
  const std::string time = fmt::format("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", number);
  return fmt::format("P(({0}Y({0}M({0}D)?)?|{0}M({0}D)?|{0}D)({1})?|{1}|{0}W)", number, time);
}

std::string ipv6() {
  constexpr int kGroups = 8;
  const std::string group = "[0-9a-fA-F]{1,4}";
  std::string pattern = fmt::format("({0}:){{7}}{0}", group);
  // "::" stands for at least one group.
  for (int before = 0; before < kGroups; ++before) {
    const int after = kGroups - 1 - before;
    pattern += before == 0 ? "|::" : fmt::format("|({}:){{{}}}:", group, before);
    pattern += after == 0 ? "" : fmt::format("({0}(:{0}){{0,{1}}})?", group, after - 1);
  }
  return pattern;
}

// Few long labels or many short ones, so that it stays within 253 characters.
std::string hostname() {
  const auto labels = [](int count, int length) {
    const std::string label =
        fmt::format("[A-Za-z0-9]([A-Za-z0-9-]{{0,{}}}[A-Za-z0-9])?", length - 2);
    return fmt::format(R"({0}(\.{0}){{0,{1}}})", label, count - 1);
  };
  return labels(4, 62) + "|" + labels(12, 20);
}

std::string email() {
  return fmt::format(R"({0}(\.{0})*@({1}\.)+[A-Za-z]{{2,}})", "[A-Za-z0-9_+'-]+",
                     "[A-Za-z0-9]+(-+[A-Za-z0-9]+)*");
}

std::string uri() {
  const std::string plain = R"([\w.~!$&'()*+,;=-]|%[0-9A-Fa-f]{2})";
  return fmt::format(R"([A-Za-z][A-Za-z0-9+.-]*:(//(({0}|:)+@)?({0})*(:\d{{1,5}})?(/({0}|[:@/])*)?)"
                     R"(|/?({0}|[:@])({0}|[:@/])*)(\?({0}|[:@/?])*)?(#({0}|[:@/?])*)?)",
                     plain);
}

}  // namespace

std::optional<Regex> format_regex(std::string_view format) {
  static const std::map<std::string_view, std::string> patterns = {
      {"date", date()},
      {"time", time_of_day()},
      {"date-time", date() + "T" + time_of_day()},
      {"duration", duration()},
      {"email", email()},
      {"hostname", hostname()},
      {"ipv4", fmt::format(R"(({0}\.){{3}}{0})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))")},
      {"ipv6", ipv6()},
      {"uri", uri()},
      {"uuid", fmt::format("{0}{{8}}(-{0}{{4}}){{3}}-{0}{{12}}", "[0-9a-fA-F]")},
  };
  const auto pattern = patterns.find(format);
  return pattern == patterns.end() ? std::nullopt : parse_regex("^(" + pattern->second + ")$");
}

}  // namespace cairn
