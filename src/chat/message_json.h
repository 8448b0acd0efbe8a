#pragma once

#include <nlohmann/json_fwd.hpp>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"

// Messages and tools in the JSON that templates read, which is also that of Chat Completions.

namespace cairn {

// Both throw kInvalidArgument, naming the place. What they have no member for reaches the template.
std::vector<Message> read_messages(const nlohmann::ordered_json& messages);
std::vector<ToolDefinition> read_tool_definitions(const nlohmann::ordered_json& tools);

std::string_view role_name(Role role);

// The content is left empty: it reaches the template with its marks.
nlohmann::ordered_json message_json(const Message& message);
nlohmann::ordered_json tools_json(std::span<const ToolDefinition> tools);

}  // namespace cairn
