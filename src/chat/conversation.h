#pragma once

#include <optional>
#include <string>
#include <vector>

// A conversation in no API's dialect. Routes fill it in as the client sent it, and the ChatPrompter
// adapts it to the model's template. JSON travels as text, so these are plain values.

namespace cairn {

enum class Role { kSystem, kDeveloper, kUser, kAssistant, kTool, kOther };

struct ContentPart {
  std::string text{};
  // Empty for text; otherwise the kind of attachment, such as "image". One in a tool's result
  // becomes a note that the model sees. Anywhere else it is refused.
  std::string attachment{};
};

struct ToolCall {
  std::string id{};
  std::string name{};
  std::string arguments{};  // The text of a JSON object. A history may hold anything here.

  bool operator==(const ToolCall&) const = default;
};

struct Message {
  Role role = Role::kUser;
  std::vector<ContentPart> content{};  // Templates see the parts joined by line breaks.
  std::string reasoning{};             // An assistant's.
  std::vector<ToolCall> calls{};       // An assistant's.
  std::string call_id{};               // The call that a tool's message answers.
  std::string other_role{};            // The name of Role::kOther.
  std::string other_fields{};          // A JSON object of more for the template, or empty.
};

struct ToolDefinition {
  std::string name{};
  std::string description{};
  std::string parameters{};  // A JSON Schema of the arguments, or empty.
  std::string verbatim{};    // If set, the JSON that the template sees in place of the above.
};

struct ToolChoice {
  // With kNone the tools stay in the prompt, which keeps its prefix, but nothing parses as a call.
  enum class Kind { kAuto, kNone, kRequired, kNamed };

  Kind kind = Kind::kAuto;
  std::string name{};
};

struct Conversation {
  std::vector<Message> messages{};  // Errors and the MessageMap count these.
  std::vector<ToolDefinition> tools{};
  ToolChoice tool_choice{};
  bool parallel_calls = true;

  std::optional<bool> thinking{};  // Unset: as the flags or the template have it.
  // Empty, "none" (thinking off), "minimal", "low", "medium", "high", "xhigh" or "max".
  std::string reasoning_effort{};
  std::string template_kwargs{};  // A JSON object, or empty. It overrides the two above.

  bool add_generation_prompt = true;
  // Whether the answer continues a final assistant message without calls. Unset: as the flags say.
  std::optional<bool> continue_final_message{};
};

}  // namespace cairn
