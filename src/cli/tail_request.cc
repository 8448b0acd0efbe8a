#include "cli/tail_request.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/ascii.h"
#include "cli/cache_summary.h"
#include "cli/flags.h"

namespace cairn {
namespace {

constexpr std::size_t kAutomaticTail = 1024;

std::size_t parse_length(std::string_view text) {
  return parse_number<std::size_t>(text, 0, kLongestTail);
}

std::string_view role_in(std::string_view name) {
  return name.substr(0, name.find("@l"));
}

TailRequest parse_positional(std::string_view text, const std::vector<std::string>& entries) {
  if (entries.size() == 1) {
    return {entries[0] == "auto" ? kAutomaticTail : parse_length(entries[0])};
  }
  if (entries.size() > 2) {
    fail(ErrorCode::kInvalidArgument,
         "'{}' has {} entries, and a model has two groups at most, full and swa", text,
         entries.size());
  }
  return {parse_length(entries[0]), parse_length(entries[1]), {"full", "swa"}};
}

void add_named(const std::string& entry, TailRequest& request) {
  const std::vector<std::string> parts = split_list(entry, '=');
  if (parts.size() != 2 || std::ranges::count(entry, '=') != 1) {
    fail(ErrorCode::kInvalidArgument, "expected GROUP=N, got '{}'", entry);
  }
  const std::string_view role = role_in(parts[0]);
  if (role != "full" && role != "swa") {
    fail(ErrorCode::kInvalidArgument, "there is no group '{}'; the groups are full and swa",
         parts[0]);
  }
  if (std::ranges::count(request.groups, role, role_in) > 0) {
    fail(ErrorCode::kInvalidArgument, "the group {} is named more than once", role);
  }
  if (role == "swa") {
    request.window_tokens = parse_length(parts[1]);
  } else {
    request.tokens = parse_length(parts[1]);
  }
  request.groups.push_back(parts[0]);
}

}  // namespace

TailRequest parse_tail_request(std::string_view text) {
  const std::vector<std::string> entries = split_list(lower_case(text));
  if (std::ssize(entries) != std::ranges::count(text, ',') + 1) {
    fail(ErrorCode::kInvalidArgument, "'{}' has an empty entry; give N, auto or full=N,swa=N",
         text);
  }
  const auto named = std::ranges::count_if(
      entries, [](const std::string& entry) { return entry.find('=') != std::string::npos; });
  if (named == 0) {
    return parse_positional(text, entries);
  }
  if (named < std::ssize(entries)) {
    fail(ErrorCode::kInvalidArgument, "'{}' mixes named and positional entries; use one style",
         text);
  }
  TailRequest request;
  for (const std::string& entry : entries) {
    add_named(entry, request);
  }
  return request;
}

void check_tail_groups(std::span<const std::string> groups, const Program& program) {
  if (groups.empty()) {
    return;
  }
  const CacheLayout layout(program.state);
  std::vector<std::string> ids;
  std::vector<std::string> known;
  for (const PageGroup& group : layout.own_groups()) {
    ids.push_back(group_id(program, group));
    known.push_back(fmt::format("{} or {}", group_role(group), ids.back()));
  }
  const auto matches = [](const std::string& name, const std::string& id) {
    return name == id || name == role_in(id);
  };
  for (const std::string& name : groups) {
    if (std::ranges::none_of(ids, [&](const std::string& id) { return matches(name, id); })) {
      fail(ErrorCode::kInvalidArgument,
           "--kv-tail-tokens: there is no group '{}'; this model has {}{}", name,
           known.size() == 1 ? "one group, " : "", fmt::join(known, ", and "));
    }
  }
  for (const std::string& id : ids) {
    if (std::ranges::none_of(groups, [&](const std::string& name) { return matches(name, id); })) {
      fail(ErrorCode::kInvalidArgument,
           "--kv-tail-tokens: the list lacks the group {}; give each group, or one number for all",
           role_in(id));
    }
  }
}

}  // namespace cairn
