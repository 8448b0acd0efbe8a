#include "server/responses_tools.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/error.h"
#include "chat/chat_json.h"
#include "server/nested_fields.h"
#include "text/shortened_name.h"

namespace cairn {
namespace {

constexpr const char* kGroupSeparator = "__";
constexpr const char* kCustomParameters =
    R"({"type": "object", "properties": {"input": {"type": "string", )"
    R"("description": "The tool's whole input, as raw text."}}, "required": ["input"]})";

void add_paragraph(std::string& text, const std::string& paragraph) {
  text += (text.empty() || paragraph.empty() ? "" : "\n\n") + paragraph;
}

void describe_grammar(const JsonFields& tool, std::string& description) {
  read_object(tool, "format", [&](const JsonFields& format, const Json&) {
    if (required_word(format, "type", {"text", "grammar"}) == "grammar") {
      add_paragraph(description, fmt::format("The input must follow this {} grammar:\n{}",
                                             required_text(format, "syntax"),
                                             required_text(format, "definition")));
    }
  });
}

}  // namespace

ClientTool ClientTool::named_by(const JsonFields& fields) {
  return {required_name(fields, "name"), fields.text("namespace").value_or("")};
}

std::string ClientTool::flat_name() const {
  return group + (group.empty() || group.ends_with(kGroupSeparator) ? "" : kGroupSeparator) + name;
}

void ResponsesTools::read(const JsonFields& fields, std::vector<ToolDefinition>& definitions) {
  read_each_object(fields, "tools", [&](const JsonFields& tool, const Json&) {
    if (required_name(tool, "type") != "namespace") {
      add(tool, "", "", definitions);
      return;
    }
    const std::string group = required_name(tool, "name");
    if (group.size() > kLongestRepeatedName) {  // It becomes a part of each tool's name.
      fail(ErrorCode::kInvalidArgument, "a namespace's 'name' has {} bytes; send at most {}",
           group.size(), kLongestRepeatedName);
    }
    std::string description = tool.text("description").value_or("");
    read_each_object(tool, "tools", [&](const JsonFields& member, const Json&) {
      // Once is enough: a namespace may hold dozens of tools.
      add(member, group, std::exchange(description, ""), definitions);
    });
  });
}

void ResponsesTools::add(const JsonFields& fields, const std::string& group,
                         const std::string& group_description,
                         std::vector<ToolDefinition>& definitions) {
  const std::string type = required_name(fields, "type");
  if (type != "function" && type != "custom") {
    return;
  }
  const ClientTool tool{required_name(fields, "name"), group, type == "custom"};
  const auto [entry, is_new] = tools_.emplace(tool.flat_name(), tool);
  if (entry->second != tool) {
    fail(ErrorCode::kInvalidArgument, "two tools would both be called {:?}; rename one",
         entry->first);
  }
  if (!is_new) {
    return;
  }
  std::string description = group_description;
  add_paragraph(description, fields.text("description").value_or(""));
  describe_grammar(fields, description);
  definitions.push_back(
      {.name = entry->first,
       .description = std::move(description),
       .parameters = tool.is_custom ? kCustomParameters : object_text(fields, "parameters")});
}

ClientTool ResponsesTools::find(const std::string& flat_name) const {
  const auto entry = tools_.find(flat_name);
  return entry == tools_.end() ? ClientTool{flat_name} : entry->second;
}

bool is_client_tool(const Json& tool) {
  const std::optional<std::string> type = JsonFields(tool).text("type");
  return type == "function" || type == "custom" || type == "namespace";
}

std::string custom_arguments(std::string_view input) {
  return spaced_json({{"input", input}});
}

std::string custom_input(std::string_view arguments) {
  const Json object = parse_json_or_null(arguments);
  // Models sometimes name the one argument after the tool's description.
  const auto input =
      object.is_object() && object.size() == 1 ? object.begin() : object.find("input");
  return input != object.end() && input->is_string() ? input->get<std::string>()
                                                     : std::string(arguments);
}

}  // namespace cairn
