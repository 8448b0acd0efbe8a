#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "chat/chat_prompt.h"
#include "chat/chat_template.h"
#include "server/json_fields.h"
#include "text/tokenizer.h"
#include "weights/metadata.h"

namespace cairn {

struct ChatOptions {
  std::string source;             // A Jinja template; empty: the model's own.
  std::string kwargs = "{}";      // More variables for it, as a JSON object.
  std::optional<bool> thinking;   // Its enable_thinking variable.
  bool prefill_assistant = true;  // Whether a final assistant message is continued.
};

struct ChatMessage {
  std::string role;
  std::string content;
};

// A chat template with the settings that flags give it. Any thread may call it.
class ChatPrompter {
 public:
  // Throws kInvalidArgument.
  ChatPrompter(const ChatOptions& options, const Metadata& metadata, const Tokenizer& tokenizer);

  // The prompt for a Chat Completions request. Both throw kInvalidArgument or kUnsupported.
  RenderedChat render(const JsonFields& request) const;
  RenderedChat render(std::span<const ChatMessage> messages) const;

  const std::string& source() const { return template_.source(); }

 private:
  ChatTemplate template_;
  std::shared_ptr<const Json> kwargs_;
  bool prefill_assistant_;
};

// Throws kInvalidArgument unless `text` is a JSON object.
void check_template_kwargs(const std::string& text);

}  // namespace cairn
