#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "chat/conversation.h"
#include "chat/template_traits.h"
#include "text/marked_text.h"

namespace cairn {

// A message as the template gets it. It may hold the text of several of the conversation's, and
// that text keeps their indices as its origins.
struct ShownTurn {
  Message fields;  // All but the content.
  std::int32_t index = 0;
  MarkedText content;
  // These two only in the Gemma form; see model_turn.h.
  MarkedText before_calls{};
  std::vector<EmbeddedResult> results{};

  // Adds `text` as a new paragraph.
  void append(const MarkedText& text);
};

inline bool is_result(const ShownTurn& turn) {
  return turn.fields.role == Role::kTool;
}

// Drops billing lines and puts notes for a result's attachments. Throws kUnsupported for others.
MarkedText marked_content(const Message& message, std::int32_t index);

// The turns that show `messages` through a template with these traits. What the template can show
// as it is stays as it is, and no text moves past other text, so a longer conversation's turns
// begin with a shorter one's.
std::vector<ShownTurn> adapt_messages(std::span<const Message> messages,
                                      std::span<const ToolDefinition> tools,
                                      const TemplateTraits& traits);

}  // namespace cairn
