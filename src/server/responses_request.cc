#include "server/responses_request.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "chat/chat_json.h"
#include "server/nested_fields.h"

namespace cairn {
namespace {

using Messages = std::vector<Message>;

[[noreturn]] void refuse_stored(std::string_view name) {
  fail(ErrorCode::kUnsupported,
       "'{}' needs a server that stores responses, and Cairn stores none; send the whole history "
       "in 'input', which the prefix cache makes cheap",
       name);
}

void refuse_stored_state(const JsonFields& fields) {
  for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
    if (fields.find(name) != nullptr) {
      refuse_stored(name);
    }
  }
  if (fields.boolean("background", false)) {
    refuse_stored("background");
  }
}

// The member `name` is a string or a list of parts.
void add_content(const JsonFields& item, std::string_view name, Message& message) {
  if (const Json& content = item.required(name); content.is_string()) {
    message.content.push_back({content.get<std::string>()});
    return;
  }
  read_each_object(item, name, [&](const JsonFields& part, const Json&) {
    const std::string type = required_name(part, "type");
    if (type.ends_with("text") || type == "refusal") {
      message.content.push_back({required_text(part, type == "refusal" ? "refusal" : "text")});
    } else if (message.role == Role::kTool) {
      message.content.push_back({.attachment = type});
    } else {
      refuse_attachment(type);
    }
  });
}

// The items that one answer gave make one message again.
Message& assistant_turn(Messages& messages) {
  if (messages.empty() || messages.back().role != Role::kAssistant) {
    messages.push_back({.role = Role::kAssistant});
  }
  return messages.back();
}

void add_message(const JsonFields& item, Messages& messages) {
  const std::string role =
      required_word(item, "role", {"user", "assistant", "system", "developer"});
  if (role == "assistant") {
    add_content(item, "content", assistant_turn(messages));
    return;
  }
  messages.push_back({.role = role == "user"     ? Role::kUser
                              : role == "system" ? Role::kSystem
                                                 : Role::kDeveloper});
  add_content(item, "content", messages.back());
}

// Only the server that made `encrypted_content` can read it.
void add_reasoning(const JsonFields& item, Messages& messages) {
  std::string text;
  for (const char* name : {"content", "summary"}) {
    if (text.empty()) {
      read_each_object(item, name, [&](const JsonFields& part, const Json&) {
        text += (text.empty() ? "" : "\n\n") + required_text(part, "text");
      });
    }
  }
  if (text.empty()) {
    return;
  }
  const Message& turn = assistant_turn(messages);
  if (!turn.content.empty() && turn.calls.empty()) {
    messages.push_back({.role = Role::kAssistant});
  }
  messages.back().reasoning += text;
}

void add_call(const JsonFields& item, std::string arguments, Messages& messages) {
  assistant_turn(messages).calls.push_back({required_text(item, "call_id"),
                                            ClientTool::named_by(item).flat_name(),
                                            std::move(arguments)});
}

std::string payload_text(Json item) {
  for (const char* name : {"type", "id", "call_id", "status"}) {
    item.erase(name);
  }
  return spaced_json(item);
}

// An item of one of OpenAI's built-in tools, from a history begun elsewhere. Calls and their
// outputs are shown as a function's. One without a call id is a hosted tool's record.
void add_built_in(const std::string& type, const Json& item, Messages& messages) {
  const std::optional<std::string> id = JsonFields(item).text("call_id");
  if (!id) {
    return;
  }
  if (type.ends_with("_call")) {
    assistant_turn(messages).calls.push_back(
        {*id, type.substr(0, type.rfind('_')), payload_text(item)});
    return;
  }
  const ContentPart part = type == "computer_call_output" ? ContentPart{.attachment = "screenshot"}
                                                          : ContentPart{payload_text(item)};
  messages.push_back({.role = Role::kTool, .content = {part}, .call_id = *id});
}

void add_item(const JsonFields& item, const Json& object, ResponsesRequest& request) {
  Conversation& conversation = request.chat.conversation;
  Messages& messages = conversation.messages;
  const bool is_bare_id = object.size() == 1 && object.contains("id");
  const std::string type = item.text("type").value_or(is_bare_id ? "item_reference" : "message");
  if (type == "message") {
    add_message(item, messages);
  } else if (type == "reasoning") {
    add_reasoning(item, messages);
  } else if (type == "function_call") {
    add_call(item, required_text(item, "arguments"), messages);
  } else if (type == "custom_tool_call") {
    add_call(item, custom_arguments(required_text(item, "input")), messages);
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back({.role = Role::kTool, .call_id = required_text(item, "call_id")});
    add_content(item, "output", messages.back());
  } else if (type == "item_reference" || type == "compaction") {
    refuse_stored(type);
  } else if (type.ends_with("_call") || type.ends_with("_output") || type.starts_with("mcp_")) {
    add_built_in(type, object, messages);
    if (type == "tool_search_output") {
      request.tools.read(item, conversation.tools);
    }
  } else {
    fail_field("type", "a kind of item that Cairn knows, such as message", type);
  }
}

void read_input(const JsonFields& fields, ResponsesRequest& request) {
  Messages& messages = request.chat.conversation.messages;
  if (std::string instructions = fields.text("instructions").value_or(""); !instructions.empty()) {
    messages.push_back({.role = Role::kSystem, .content = {{std::move(instructions)}}});
  }
  const Json& input = fields.required("input");
  if (input.is_string()) {
    messages.push_back({.role = Role::kUser, .content = {{input.get<std::string>()}}});
    return;
  }
  read_each_object(fields, "input", [&](const JsonFields& item, const Json& object) {
    add_item(item, object, request);
  });
  if (messages.empty()) {
    fail_field("input", "a string or a list with at least one message", input);
  }
}

ToolChoice::Kind choice_kind(const JsonFields& fields, std::string_view name) {
  using Kind = ToolChoice::Kind;
  const std::string word = required_word(fields, name, {"auto", "none", "required"});
  return word == "auto" ? Kind::kAuto : word == "none" ? Kind::kNone : Kind::kRequired;
}

void keep_allowed_tools(const JsonFields& choice, std::vector<ToolDefinition>& tools) {
  std::set<std::string> allowed;
  read_each_object(choice, "tools", [&](const JsonFields& tool, const Json& object) {
    if (is_client_tool(object)) {
      allowed.insert(ClientTool::named_by(tool).flat_name());
    }
  });
  std::erase_if(tools, [&](const ToolDefinition& tool) { return !allowed.contains(tool.name); });
}

void read_tool_choice(const JsonFields& fields, Conversation& conversation) {
  conversation.parallel_calls = fields.boolean("parallel_tool_calls", true);
  if (const Json* word = fields.find("tool_choice"); word != nullptr && word->is_string()) {
    conversation.tool_choice.kind = choice_kind(fields, "tool_choice");
    return;
  }
  read_object(fields, "tool_choice", [&](const JsonFields& choice, const Json&) {
    if (required_word(choice, "type", {"function", "custom", "allowed_tools"}) == "allowed_tools") {
      conversation.tool_choice.kind = choice_kind(choice, "mode");
      keep_allowed_tools(choice, conversation.tools);
    } else {
      conversation.tool_choice = {ToolChoice::Kind::kNamed,
                                  ClientTool::named_by(choice).flat_name()};
    }
  });
}

void read_text_format(const JsonFields& fields, DialectChat& chat) {
  read_object(fields, "text", [&](const JsonFields& text, const Json&) {
    read_object(text, "format", [&](const JsonFields& format, const Json&) {
      const std::string type =
          required_word(format, "type", {"text", "json_object", "json_schema"});
      if (type == "json_schema") {
        chat.schema = format.required("schema");
      } else if (type == "json_object") {
        chat.schema = Json{{"type", "object"}};
      }
    });
  });
}

// Its `tools` leaves out the hosted ones, which tells the client that they were skipped.
Json echo_of(const JsonFields& fields) {
  Json echo = {{"parallel_tool_calls", true}, {"tool_choice", "auto"}, {"tools", Json::array()}};
  for (const char* name : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls",
                           "reasoning", "temperature", "text", "tool_choice", "top_p"}) {
    if (const Json* value = fields.find(name)) {
      echo[name] = *value;
    }
  }
  read_each_object(fields, "tools", [&](const JsonFields&, const Json& tool) {
    if (is_client_tool(tool)) {
      echo["tools"].push_back(tool);
    }
  });
  return echo;
}

}  // namespace

ResponsesRequest read_responses_request(const Json& body) {
  const JsonFields fields(body);
  refuse_stored_state(fields);
  if (fields.integer("top_logprobs", 0).value_or(0) > 0) {
    fail(ErrorCode::kUnsupported,
         "this route gives no log-probabilities; ask /v1/chat/completions for 'top_logprobs'");
  }
  ResponsesRequest request{DialectChat(body, {"instructions", "input", "tools", "tool_choice"})};
  Conversation& conversation = request.chat.conversation;
  conversation.continue_final_message = false;
  request.tools.read(fields, conversation.tools);
  read_input(fields, request);
  read_tool_choice(fields, conversation);
  read_text_format(fields, request.chat);
  read_object(fields, "reasoning", [&](const JsonFields& reasoning, const Json&) {
    conversation.reasoning_effort = reasoning.text("effort").value_or("");
  });
  if (const std::optional<std::int64_t> limit = fields.integer("max_output_tokens", 0)) {
    request.chat.settings["max_tokens"] = *limit;
  }
  request.echo = echo_of(fields);
  return request;
}

}  // namespace cairn
