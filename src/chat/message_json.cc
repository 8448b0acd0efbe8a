#include "chat/message_json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "chat/chat_json.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<std::string_view, 6> kRoleNames = {"system",    "developer", "user",
                                                        "assistant", "tool",      "other"};

// Null when `object` is no object or lacks the member.
const Json& member(const Json& object, const char* name) {
  static const Json null;
  const auto found = object.find(name);
  return found == object.end() ? null : *found;
}

std::string text_or_empty(const Json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

[[noreturn]] void refuse(std::string_view place, std::string_view expected) {
  fail(ErrorCode::kInvalidArgument, "{} must {}", place, expected);
}

ContentPart read_part(const Json& part, std::string_view place) {
  const std::string type = text_or_empty(member(part, "type"));
  if (!type.empty() && type != "text" && type != "refusal") {
    return {.attachment = type};
  }
  const Json& text = member(part, type == "refusal" ? "refusal" : "text");
  if (!text.is_string()) {
    refuse(place, R"(look like {"type": "text", "text": "..."})");
  }
  return {text.get<std::string>()};
}

std::vector<ContentPart> read_content(const Json& content, const std::string& place) {
  if (content.is_string() || content.is_null()) {
    return {{text_or_empty(content)}};
  }
  if (!content.is_array()) {
    refuse(place, "be a string, null or an array of text parts");
  }
  std::vector<ContentPart> parts;
  for (const Json& part : content) {
    parts.push_back(read_part(part, fmt::format("{}[{}]", place, parts.size())));
  }
  return parts;
}

std::vector<ToolCall> read_calls(const Json& list, const std::string& place) {
  if (!list.is_array() && !list.is_null()) {
    refuse(place, "be an array");
  }
  std::vector<ToolCall> calls;
  for (const Json& call : list) {
    const Json& name = member(member(call, "function"), "name");
    if (!name.is_string()) {
      refuse(fmt::format("{}[{}].function.name", place, calls.size()), "be a string");
    }
    const Json& arguments = member(member(call, "function"), "arguments");
    calls.push_back({text_or_empty(member(call, "id")), name.get<std::string>(),
                     arguments.is_string() ? arguments.get<std::string>()
                     : arguments.is_null() ? "{}"
                                           : spaced_json(arguments)});
  }
  return calls;
}

Message read_message(const Json& json, const std::string& place) {
  if (!json.is_object()) {
    refuse(place, "be an object with a role and content");
  }
  const std::string role = text_or_empty(member(json, "role"));
  if (role.empty()) {
    refuse(place + ".role", R"(be a string such as "user")");
  }
  Message message{
      .role = static_cast<Role>(std::find(kRoleNames.begin(), kRoleNames.end() - 1, role) -
                                kRoleNames.begin()),
      .content = read_content(member(json, "content"), place + ".content"),
      .reasoning = text_or_empty(member(json, "reasoning_content")),
      .calls = read_calls(member(json, "tool_calls"), place + ".tool_calls"),
      .call_id = text_or_empty(member(json, "tool_call_id"))};
  if (message.role == Role::kOther) {
    message.other_role = role;
  }
  Json others;
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    const bool is_read = key == "role" || key == "content" || key == "tool_calls" ||
                         (key == "reasoning_content" && !message.reasoning.empty()) ||
                         (key == "tool_call_id" && !message.call_id.empty());
    if (!is_read) {
      others[key] = value;
    }
  }
  if (!others.is_null()) {
    message.other_fields = spaced_json(others);
  }
  return message;
}

}  // namespace

std::vector<Message> read_messages(const Json& messages) {
  if (!messages.is_array() || messages.empty()) {
    refuse("'messages'", "be a list of at least one message");
  }
  std::vector<Message> result;
  for (const Json& message : messages) {
    result.push_back(read_message(message, fmt::format("messages[{}]", result.size())));
  }
  return result;
}

std::vector<ToolDefinition> read_tool_definitions(const Json& tools) {
  if (!tools.is_array() && !tools.is_null()) {
    refuse("'tools'", "be an array of objects");
  }
  std::vector<ToolDefinition> result;
  for (const Json& tool : tools) {
    const Json& function = tool.contains("function") ? member(tool, "function") : tool;
    const Json& parameters = member(function, "parameters");
    if (text_or_empty(member(function, "name")).empty()) {
      refuse(fmt::format("tools[{}].function.name", result.size()), "be a string, and not empty");
    }
    result.push_back({.name = text_or_empty(member(function, "name")),
                      .description = text_or_empty(member(function, "description")),
                      .parameters = parameters.is_null() ? "" : spaced_json(parameters),
                      .verbatim = spaced_json(tool)});
  }
  return result;
}

std::string_view role_name(Role role) {
  return kRoleNames.at(static_cast<std::size_t>(role));
}

Json message_json(const Message& message) {
  Json json = {
      {"role", message.role == Role::kOther ? message.other_role : role_name(message.role)},
      {"content", ""}};
  json.update(parse_optional_object(message.other_fields, "a message"));
  if (!message.reasoning.empty()) {
    json["reasoning_content"] = message.reasoning;
  }
  for (const ToolCall& call : message.calls) {
    Json entry = {{"id", call.id},
                  {"type", "function"},
                  {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
    if (call.id.empty()) {
      entry.erase("id");
    }
    json["tool_calls"].push_back(std::move(entry));
  }
  if (!message.call_id.empty()) {
    json["tool_call_id"] = message.call_id;
  }
  return json;
}

Json tools_json(std::span<const ToolDefinition> tools) {
  Json list = Json::array();
  for (const ToolDefinition& tool : tools) {
    if (!tool.verbatim.empty()) {
      list.push_back(parse_optional_object(tool.verbatim, fmt::format("tools[{}]", list.size())));
      continue;
    }
    Json schema =
        parse_optional_object(tool.parameters, fmt::format("the schema of tools[{}]", list.size()));
    if (schema.empty()) {
      schema = {{"type", "object"}, {"properties", Json::object()}};
    }
    list.push_back(
        {{"type", "function"},
         {"function",
          {{"name", tool.name}, {"description", tool.description}, {"parameters", schema}}}});
  }
  return list;
}

}  // namespace cairn
