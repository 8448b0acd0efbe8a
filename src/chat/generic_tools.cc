#include "chat/generic_tools.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <utility>

#include "chat/chat_json.h"
#include "chat/message_json.h"

namespace cairn {
namespace {

constexpr std::string_view kToolsHeading =
    "You can use tools. Each line below describes one, with a JSON Schema of its arguments.\n\n";
constexpr std::string_view kHowToCall =
    "\nTo use a tool, end your turn with a block like this one, or with one for each use:\n\n"
    "<tool_call>\n"
    R"({"name": "the tool's name", "arguments": {"an argument's name": "its value"}})"
    "\n</tool_call>\n\n"
    "The results come in the next turn, in the same order, each in a <tool_response> block. "
    "Never write a result yourself. If you need no tool, answer in plain text.";

void write_calls(ShownTurn& turn) {
  for (const ToolCall& call : std::exchange(turn.fields.calls, {})) {
    turn.content.append(turn.content.empty() ? "<tool_call>\n" : "\n<tool_call>\n", true);
    const std::size_t begin = turn.content.size();
    turn.content.append(fmt::format(R"({{"name": "{}", "arguments": {}}})", escape_json(call.name),
                                    spaced_json(lenient_arguments(call.arguments))),
                        false);
    turn.content.attribute(begin, {turn.index});
    turn.content.append("\n</tool_call>", true);
  }
}

}  // namespace

MarkedText generic_instructions(std::span<const ToolDefinition> tools) {
  MarkedText text = MarkedText::from_template(std::string(kToolsHeading));
  for (const nlohmann::ordered_json& tool : tools_json(tools)) {
    text.append(spaced_json(tool.value("function", tool)) + "\n", false);
  }
  text.append(kHowToCall, true);
  text.attribute(0, {Origin::kTools});
  return text;
}

std::vector<ShownTurn> with_generic_calls(std::vector<ShownTurn> turns) {
  std::vector<ShownTurn> plain;
  bool follows_result = false;
  for (ShownTurn& turn : turns) {
    write_calls(turn);
    const bool holds_result = is_result(turn);
    if (!holds_result) {
      plain.push_back(std::move(turn));
    } else {
      if (!follows_result) {
        plain.push_back({{.role = Role::kUser}, turn.index, {}});
      }
      MarkedText& results = plain.back().content;
      results.append(follows_result ? "\n<tool_response>\n" : "<tool_response>\n", true);
      results.append(turn.content);
      results.append("\n</tool_response>", true);
    }
    follows_result = holds_result;
  }
  return plain;
}

}  // namespace cairn
