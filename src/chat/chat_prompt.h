#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "prefix/cache_request.h"
#include "text/marked_text.h"

namespace cairn {

class Tokenizer;

// Open: the answer is to continue the last message.
enum class LastTurn { kClosed, kOpen };

// A conversation as its template wrote it.
struct RenderedChat {
  // `messages` are as in ChatInput, and the template has accepted them.
  RenderedChat(MarkedText rendered, const nlohmann::ordered_json& messages,
               LastTurn turn = LastTurn::kClosed);
  RenderedChat(MarkedText rendered, std::vector<std::string> message_roles, LastTurn turn);

  MarkedText text;
  std::vector<std::string> roles;  // One that is not standard is "other", so they may be logged.
  LastTurn last_turn;
};

// A run of a prompt's tokens that stands for one message, or for the tools.
struct Passage {
  std::size_t first_token = 0;
  std::optional<std::size_t> message;  // None for the tools.
  std::string role;                    // "tools" for the tools.
};

// Which message each token of a prompt belongs to. It is empty for a prompt that is no chat.
struct MessageMap {
  std::vector<Passage> passages;  // Ascending. The first starts at 0.

  // Null when empty.
  const Passage* at(std::size_t token) const;
};

struct ChatPrompt {
  std::vector<Token> tokens;  // Those of Tokenizer::encode_prompt.
  StateHints hints;
  MessageMap messages;
};

// Tokenises once, and places the hints by the origins of the text, never by its wording.
ChatPrompt encode_chat(const RenderedChat& chat, const Tokenizer& tokenizer);

// The first tokens of `text`, which stay the same whatever follows its first `length` bytes.
std::vector<Token> settled_tokens(const MarkedText& text, std::size_t length,
                                  const Tokenizer& tokenizer);

}  // namespace cairn
