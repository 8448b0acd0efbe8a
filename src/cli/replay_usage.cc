#include "cli/replay_usage.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "base/error.h"
#include "server/json_fields.h"

namespace cairn {
namespace {

using Path = std::initializer_list<const char*>;

const Json* member_at(const Json& root, Path path) {
  const Json* value = &root;
  for (const char* name : path) {
    const auto member = value->find(name);
    if (member == value->end() || member->is_null()) {
      return nullptr;
    }
    value = &*member;
  }
  return value;
}

std::optional<std::size_t> count_at(const Json& root, Path path) {
  const Json* value = member_at(root, path);
  return value != nullptr && value->is_number_unsigned() ? std::optional(value->get<std::size_t>())
                                                         : std::nullopt;
}

std::string text_at(const Json& root, Path path) {
  const Json* value = member_at(root, path);
  return value != nullptr && value->is_string() ? value->get<std::string>() : "";
}

// `usage` wins over `timings`. llama.cpp's `tokens_cached` is no use: it counts what the slot holds
// afterwards.
void read_counts(const Json& body, PromptUsage& usage) {
  const auto take = [](std::optional<std::size_t>& target, std::optional<std::size_t> count) {
    target = count ? count : target;
  };
  const auto reused = count_at(body, {"timings", "cache_n"});
  if (const auto computed = count_at(body, {"timings", "prompt_n"}); reused && computed) {
    usage.prompt_tokens = *reused + *computed;
    usage.reused_tokens = reused;
  }
  take(usage.prompt_tokens, count_at(body, {"usage", "prompt_tokens"}));
  take(usage.reused_tokens, count_at(body, {"usage", "prompt_tokens_details", "cached_tokens"}));
  take(usage.reused_tokens, count_at(body, {"usage", "input_tokens_details", "cached_tokens"}));
  // Anthropic's input_tokens leaves out what the cache read or wrote.
  const auto read = count_at(body, {"usage", "cache_read_input_tokens"});
  const auto written = count_at(body, {"usage", "cache_creation_input_tokens"});
  take(usage.reused_tokens, read);
  const auto input = count_at(body, {"usage", "input_tokens"});
  if (input && (read || !usage.prompt_tokens)) {
    usage.prompt_tokens = *input + read.value_or(0) + written.value_or(0);
  }
}

// BeeLlama's `cache_reason` names a cause only when nothing was reused.
void read_miss_reason(const Json& body, PromptUsage& usage) {
  std::string reason = text_at(body, {"timings", "cache_miss", "reason"});
  if (reason.empty()) {
    reason = text_at(body, {"timings", "cache_reason"});
  }
  if (!reason.empty() && reason != "none" && reason != "committed") {
    usage.miss_reason = reason;
  }
}

// Returns false unless `text` is a JSON object.
bool read_object(std::string_view text, PromptUsage& usage) {
  Json object;
  try {
    object = parse_json_object(text);
  } catch (const Error&) {
    return false;
  }
  // Events of the Responses and Messages dialects wrap the body.
  for (const Json* body :
       {member_at(object, {}), member_at(object, {"response"}), member_at(object, {"message"})}) {
    if (body == nullptr) {
      continue;
    }
    read_counts(*body, usage);
    read_miss_reason(*body, usage);
    if (const Json* error = member_at(*body, {"error"})) {
      const std::string message = text_at(*error, {"message"});
      usage.error = message.empty() ? json_text(*error) : message;
    }
  }
  return true;
}

// Returns false when no event holds a JSON object.
bool read_events(std::string_view stream, PromptUsage& usage) {
  constexpr std::string_view kData = "data:";
  bool found = false;
  for (std::size_t start = 0; start < stream.size();) {
    const std::size_t end = std::min(stream.find('\n', start), stream.size());
    const std::string_view line = stream.substr(start, end - start);
    found = (line.starts_with(kData) && read_object(line.substr(kData.size()), usage)) || found;
    start = end + 1;
  }
  return found;
}

}  // namespace

PromptUsage read_usage(const ServerReply& reply) {
  PromptUsage usage;
  const bool is_readable = read_object(reply.body, usage) || read_events(reply.body, usage);
  if (reply.status != 200) {
    return {.error = fmt::format("HTTP {}{}{}", reply.status, usage.error.empty() ? "" : ": ",
                                 usage.error)};
  }
  if (!is_readable) {
    return {.error = "the answer is neither JSON nor a stream of events; check --url"};
  }
  return usage.error.empty() ? usage : PromptUsage{.error = usage.error};
}

}  // namespace cairn
