#include "server/anthropic_request.h"

#include <utility>

#include "base/error.h"
#include "server/nested_fields.h"

namespace cairn {
namespace {

using Parts = std::vector<ContentPart>;

// Claude Code's notes to the model begin so.
constexpr std::string_view kReminderTag = "<system-reminder>";

// The member `name` is a list of blocks, or a string that stands for one text block.
void read_blocks(const JsonFields& fields, std::string_view name, const ReadObject& read) {
  const Json* content = fields.find(name);
  if (content == nullptr || !content->is_string()) {
    read_each_object(fields, name, read);
    return;
  }
  const Json block = {{"type", "text"}, {"text", *content}};
  read(JsonFields(block), block);
}

void add_parts(const JsonFields& block, Parts& parts);

void add_content(const JsonFields& fields, Parts& parts) {
  read_blocks(fields, "content",
              [&](const JsonFields& block, const Json&) { add_parts(block, parts); });
}

void add_document(const JsonFields& source, Parts& parts) {
  const std::string type = required_text(source, "type");
  if (type == "text") {
    parts.push_back({required_text(source, "data")});
  } else if (type == "content") {
    add_content(source, parts);
  } else {
    parts.push_back({.attachment = "document"});
  }
}

void add_parts(const JsonFields& block, Parts& parts) {
  const std::string type = required_name(block, "type");
  if (type == "text") {
    parts.push_back({required_text(block, "text")});
  } else if (type == "tool_reference") {
    parts.push_back({required_text(block, "tool_name")});
  } else if (type == "search_result") {
    parts.push_back({required_text(block, "title")});
    parts.push_back({required_text(block, "source")});
    add_content(block, parts);
  } else if (type == "document") {
    for (const char* name : {"title", "context"}) {
      if (std::optional<std::string> text = block.text(name)) {
        parts.push_back({std::move(*text)});
      }
    }
    block.required("source");
    read_object(block, "source",
                [&](const JsonFields& source, const Json&) { add_document(source, parts); });
  } else {
    parts.push_back({.attachment = type});
  }
}

void append(Parts parts, Message& message) {
  for (ContentPart& part : parts) {
    if (!part.attachment.empty() && message.role != Role::kTool) {
      refuse_attachment(part.attachment);
    }
    message.content.push_back(std::move(part));
  }
}

Parts parts_of(const JsonFields& block) {
  Parts parts;
  add_parts(block, parts);
  return parts;
}

Message read_system(const JsonFields& fields, std::string_view name) {
  Message message{.role = Role::kSystem};
  read_blocks(fields, name,
              [&](const JsonFields& block, const Json&) { append(parts_of(block), message); });
  return message;
}

Message read_assistant(const JsonFields& fields) {
  Message message{.role = Role::kAssistant};
  read_blocks(fields, "content", [&](const JsonFields& block, const Json&) {
    const std::string type = required_name(block, "type");
    if (type == "thinking") {
      message.reasoning += required_text(block, "thinking");
    } else if (type == "tool_use") {
      const std::string input = object_text(block, "input");
      message.calls.push_back(
          {required_text(block, "id"), required_name(block, "name"), input.empty() ? "{}" : input});
    } else if (type != "redacted_thinking" && !type.ends_with("_tool_use") &&
               !type.ends_with("_tool_result")) {
      // Those are another server's encrypted thinking and its records of tools that it ran.
      append(parts_of(block), message);
    }
  });
  return message;
}

Message read_result(const JsonFields& block) {
  Message result{.role = Role::kTool, .call_id = required_text(block, "tool_use_id")};
  if (block.boolean("is_error", false)) {
    result.content.push_back({"[The tool failed.]"});
  }
  add_content(block, result.content);
  return result;
}

// A user's turn can make a template erase earlier reasoning, and with it the cached prefix. So what
// a client adds to a result by itself stays with that result.
bool belongs_to_result(const Parts& parts) {
  return parts.empty() || !parts.back().attachment.empty() ||
         parts.front().text.starts_with(kReminderTag);
}

// Results come first, since they must follow their calls.
void add_user_turns(const JsonFields& fields, std::vector<Message>& messages) {
  std::vector<Message> results;
  Message user{.role = Role::kUser};
  read_blocks(fields, "content", [&](const JsonFields& block, const Json&) {
    if (block.text("type") == "tool_result") {
      results.push_back(read_result(block));
      return;
    }
    Parts parts = parts_of(block);
    Message& owner = !results.empty() && user.content.empty() && belongs_to_result(parts)
                         ? results.back()
                         : user;
    append(std::move(parts), owner);
  });
  std::ranges::move(results, std::back_inserter(messages));
  if (results.empty() || !user.content.empty()) {
    messages.push_back(std::move(user));
  }
}

// The API counts assistant messages in a row as one turn.
void add_assistant_turn(Message turn, std::vector<Message>& messages) {
  if (messages.empty() || messages.back().role != Role::kAssistant) {
    messages.push_back(std::move(turn));
    return;
  }
  Message& earlier = messages.back();
  earlier.reasoning += turn.reasoning;
  append(std::move(turn.content), earlier);
  std::ranges::move(turn.calls, std::back_inserter(earlier.calls));
}

std::vector<Message> read_history(const JsonFields& fields) {
  if (const Json& list = fields.required("messages"); list.empty()) {
    fail_field("messages", "a list of at least one message", list);
  }
  std::vector<Message> messages;
  if (Message system = read_system(fields, "system"); !system.content.empty()) {
    messages.push_back(std::move(system));
  }
  read_each_object(fields, "messages", [&](const JsonFields& message, const Json&) {
    const std::string role = required_word(message, "role", {"user", "assistant", "system"});
    message.required("content");
    if (role == "user") {
      add_user_turns(message, messages);
    } else if (role == "assistant") {
      add_assistant_turn(read_assistant(message), messages);
    } else {
      messages.push_back(read_system(message, "content"));
    }
  });
  return messages;
}

void read_tools(const JsonFields& fields, Conversation& conversation) {
  read_each_object(fields, "tools", [&](const JsonFields& tool, const Json&) {
    // Any other type is one of Anthropic's own tools, which come without a schema.
    if (tool.text("type").value_or("custom") == "custom") {
      conversation.tools.push_back({.name = required_name(tool, "name"),
                                    .description = tool.text("description").value_or(""),
                                    .parameters = object_text(tool, "input_schema")});
    }
  });
  read_object(fields, "tool_choice", [&](const JsonFields& choice, const Json&) {
    using Kind = ToolChoice::Kind;
    const std::string type = required_word(choice, "type", {"auto", "any", "tool", "none"});
    if (type == "tool") {
      conversation.tool_choice = {Kind::kNamed, required_name(choice, "name")};
    } else if (type != "auto") {
      conversation.tool_choice = {type == "any" ? Kind::kRequired : Kind::kNone};
    }
    conversation.parallel_calls = !choice.boolean("disable_parallel_tool_use", false);
  });
}

void read_thinking(const JsonFields& fields, DialectChat& chat) {
  // A client that has not asked for thinking takes the first block for the answer.
  chat.conversation.thinking = false;
  read_object(fields, "thinking", [&](const JsonFields& thinking, const Json&) {
    const std::string type =
        required_word(thinking, "type", {"enabled", "adaptive", "between_tools", "disabled"});
    if (type == "enabled") {
      chat.conversation.thinking = true;
      if (const std::optional<std::int64_t> budget = thinking.integer("budget_tokens", 0)) {
        chat.settings["thinking_budget_tokens"] = *budget;
      }
    } else if (type != "disabled") {
      chat.conversation.thinking.reset();
    }
  });
}

void read_output_config(const JsonFields& fields, DialectChat& chat) {
  const ReadObject read_format = [&](const JsonFields& format, const Json&) {
    required_word(format, "type", {"json_schema"});
    chat.schema = format.required("schema");
  };
  read_object(fields, "output_format", read_format);  // Its name while in beta.
  read_object(fields, "output_config", [&](const JsonFields& config, const Json&) {
    chat.conversation.reasoning_effort = config.text("effort").value_or("");
    read_object(config, "format", read_format);
  });
}

}  // namespace

DialectChat read_anthropic_request(const Json& body) {
  const JsonFields fields(body);
  DialectChat chat(body, {"system", "messages", "tools", "tool_choice"});
  chat.conversation.messages = read_history(fields);
  read_tools(fields, chat.conversation);
  read_thinking(fields, chat);
  read_output_config(fields, chat);
  if (const auto stops = fields.texts("stop_sequences")) {
    chat.settings["stop"] = *stops;
  }
  return chat;
}

}  // namespace cairn
