#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "chat/chat_prompt.h"
#include "chat/chat_template.h"
#include "chat/conversation.h"
#include "chat/output/call_grammar.h"
#include "chat/output/output_format.h"
#include "chat/template_traits.h"

namespace cairn {

class Metadata;
class Tokenizer;

struct ChatOptions {
  std::string source;             // A Jinja template; empty: the model's own.
  std::string kwargs = "{}";      // More variables for it, as a JSON object.
  std::optional<bool> thinking;   // Its enable_thinking variable.
  bool prefill_assistant = true;  // Whether a final assistant message is continued.
};

// All that the engine and the output parser need to answer a conversation.
struct PreparedChat {
  ChatPrompt prompt;    // Its message map counts Conversation::messages.
  OutputFormat output;  // For an OutputParser. It also tells the engine about reasoning.
  // Control tokens whose text the parser must see, though answers hide all others.
  std::vector<Token> shown_tokens;
  // GBNF for what follows the reasoning. Empty unless the choice of tool is required or named, or
  // calls may not be parallel.
  std::string grammar;
  // The keywords that it does not enforce, each as a tool's name and a JSON pointer in its schema.
  std::vector<std::string> unenforced;
};

// `shown_tokens` as call_grammar() takes them.
TagTokens tag_tokens(const std::vector<Token>& shown_tokens, const Tokenizer& tokenizer);

// Turns conversations into one model's prompts. It probes the template once, and adapts every
// conversation to what it found. It borrows the tokenizer. Any thread may call it.
class ChatPrompter {
 public:
  // Throws kInvalidArgument.
  ChatPrompter(const ChatOptions& options, const Metadata& metadata, const Tokenizer& tokenizer);

  // Both throw kInvalidArgument or kUnsupported.
  PreparedChat prepare(const Conversation& conversation) const;
  RenderedChat render(const Conversation& conversation) const;

  // The tokens with which the next prompt will begin once `answer` has joined the conversation,
  // whatever the next message says. Empty if the template refuses that history.
  std::vector<Token> next_history(Conversation conversation, Message answer) const;

  const std::string& source() const { return template_.source(); }
  const TemplateTraits& traits() const { return traits_; }

 private:
  bool continues_last_message(const Conversation& conversation) const;
  OutputStart find_start(const RenderedChat& chat, const Conversation& conversation) const;

  const Tokenizer* tokenizer_;
  ChatOptions options_;
  ChatTemplate template_;
  TemplateTraits traits_;
};

}  // namespace cairn
