#include "server/chat_request.h"

#include <nlohmann/json.hpp>

#include "chat/message_json.h"

namespace cairn {

Conversation read_chat_request(const JsonFields& request) {
  Conversation conversation{
      .messages = read_messages(request.required("messages")),
      .reasoning_effort = request.text("reasoning_effort").value_or(""),
      .add_generation_prompt = request.boolean("add_generation_prompt", true)};
  if (const Json* tools = request.find("tools")) {
    conversation.tools = read_tool_definitions(*tools);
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
