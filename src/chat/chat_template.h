#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"

namespace cairn {

namespace jinja {
class Template;
}

// A tool's result, for a template that wants it inside the message with the call.
struct EmbeddedResult {
  std::string tool;
  MarkedText content;
};

// A message's content with its own marks, and the index that its other text gets as an origin.
struct MessageMarks {
  std::int32_t index = 0;
  MarkedText content;
  std::vector<EmbeddedResult> results{};
};

// A conversation in the shape of OpenAI's Chat Completions. It borrows the JSON.
struct ChatInput {
  const nlohmann::ordered_json& messages;
  const nlohmann::ordered_json* tools = nullptr;   // An array, JSON null or absent.
  const nlohmann::ordered_json* kwargs = nullptr;  // More variables: an object, null or absent.
  bool add_generation_prompt = true;
  std::span<const MessageMarks> marks{};  // None, or one for each message.
};

// Turns conversations into prompts with a model's Jinja template. Any thread may call it.
class ChatTemplate {
 public:
  // Throws kInvalidArgument, naming the line, if `source` is no valid template.
  ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token);

  // Throws kInvalidArgument for malformed messages or when the template refuses them, and
  // kUnsupported for content other than text. The result knows the origins of its bytes.
  MarkedText render(const ChatInput& input) const;

  const std::string& source() const { return source_; }

 private:
  std::string source_;
  std::string bos_token_;
  std::string eos_token_;
  std::shared_ptr<const jinja::Template> template_;
};

// Joins a message's content parts, which must come in order, as templates see them.
void append_content_part(MarkedText& content, std::string_view part, Origin origin);

// A plain ChatML template, for model files that carry none.
std::string_view fallback_chat_template();

}  // namespace cairn
