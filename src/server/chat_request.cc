#include "server/chat_request.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "chat/message_json.h"
#include "server/nested_fields.h"

namespace cairn {
namespace {

ToolChoice read_tool_choice(const Json& value) {
  using enum ToolChoice::Kind;
  const bool is_blank = value.is_string() ? value.get<std::string>().empty() : value.empty();
  if (is_blank || value == "auto") {
    return {kAuto};
  }
  if (value == "none") {
    return {kNone};
  }
  if (value == "required") {
    return {kRequired};
  }
  const Json::json_pointer name("/function/name");
  if (!value.contains(name) || !value.at(name).is_string()) {
    fail_field("tool_choice",
               R"(auto, none, required, {"type": "function", "function": {"name": "..."}} or )"
               R"({"type": "allowed_tools", "allowed_tools": {...}})",
               value);
  }
  return {kNamed, value.at(name).get<std::string>()};
}

void read_allowed_tools(const JsonFields& allowed, Conversation& conversation) {
  conversation.tool_choice = read_tool_choice(required_word(allowed, "mode", {"auto", "required"}));
  allowed.required("tools");
  std::set<std::string> names;
  read_each_object(allowed, "tools", [&](const JsonFields& tool, const Json&) {
    tool.required("function");
    read_object(tool, "function", [&](const JsonFields& function, const Json&) {
      names.insert(required_name(function, "name"));
    });
  });
  std::erase_if(conversation.tools,
                [&](const ToolDefinition& tool) { return !names.contains(tool.name); });
}

}  // namespace

Conversation read_chat_request(const JsonFields& request) {
  Conversation conversation{
      .messages = read_messages(request.required("messages")),
      .parallel_calls = request.boolean("parallel_tool_calls", true),
      .reasoning_effort = request.text("reasoning_effort").value_or(""),
      .add_generation_prompt = request.boolean("add_generation_prompt", true)};
  if (const Json* tools = request.find("tools")) {
    conversation.tools = read_tool_definitions(*tools);
  }
  const Json* choice = request.find("tool_choice");
  if (choice != nullptr && choice->contains("allowed_tools")) {
    read_object(request, "tool_choice", [&](const JsonFields& fields, const Json&) {
      fields.required("allowed_tools");
      read_object(fields, "allowed_tools", [&](const JsonFields& allowed, const Json&) {
        read_allowed_tools(allowed, conversation);
      });
    });
  } else if (choice != nullptr) {
    conversation.tool_choice = read_tool_choice(*choice);
  }
  if (const Json* kwargs = request.object("chat_template_kwargs")) {
    conversation.template_kwargs = json_text(*kwargs);
  }
  if (request.find("continue_final_message") != nullptr) {
    conversation.continue_final_message = request.boolean("continue_final_message", false);
  }
  return conversation;
}

}  // namespace cairn
