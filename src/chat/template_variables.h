#pragma once

#include "chat/chat_template.h"
#include "text/jinja/value.h"

namespace cairn {

// The form of a conversation that one template expects.
struct TemplateDialect {
  bool knows_developer_role = false;
  bool arguments_as_text = false;  // Tool calls' arguments stay JSON text, not objects.
};

// Whether it is system, developer, user, assistant or tool.
bool is_standard_role(std::string_view role);

// Checks `input` and sets messages, tools, add_generation_prompt and the kwargs. Throws what
// ChatTemplate::render does for malformed input. Returns whether the messages hold a tool call.
bool set_template_variables(const ChatInput& input, TemplateDialect dialect,
                            jinja::Dict& variables);

}  // namespace cairn
