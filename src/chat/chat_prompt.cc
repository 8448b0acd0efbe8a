#include "chat/chat_prompt.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "chat/hint_offsets.h"
#include "chat/template_variables.h"
#include "text/tokenizer.h"

namespace cairn {
namespace {

// Text without blanks, such as Chinese, is one long word. Merges do not reach this far back in it.
constexpr std::size_t kMostTokensInLastWord = 8;

std::size_t tokens_before(const PlacedTokens& placed, std::size_t offset) {
  return static_cast<std::size_t>(std::ranges::upper_bound(placed.ends, offset) -
                                  placed.ends.begin());
}

// The number of tokens that stay the same whatever follows `offset`. What follows can merge with
// the last word and the blanks around it, but not with anything before a control token.
std::size_t stable_tokens(std::string_view text, std::size_t offset, const PlacedTokens& placed,
                          const Tokenizer& tokenizer) {
  // Not finding gives npos, and npos + 1 is 0.
  const std::size_t word_end = text.substr(0, offset).find_last_not_of(kBlanks) + 1;
  const std::size_t word_begin = text.substr(0, word_end).find_last_of(kBlanks) + 1;
  const std::size_t settled = text.substr(0, word_begin).find_last_not_of(kBlanks) + 1;

  std::size_t count = tokens_before(placed, word_end);
  const std::size_t least =
      std::max(tokens_before(placed, settled), count - std::min(count, kMostTokensInLastWord));
  while (count > least && !tokenizer.is_control(placed.tokens[count - 1])) {
    --count;
  }
  return count;
}

StateHints place_hints(const RenderedChat& chat, const PlacedTokens& placed,
                       const Tokenizer& tokenizer) {
  const auto place = [&](std::size_t offset) -> std::optional<std::size_t> {
    const std::size_t count =
        offset > 0 ? stable_tokens(chat.text.str(), offset, placed, tokenizer) : 0;
    return count > 0 ? std::optional(count) : std::nullopt;
  };
  const HintOffsets offsets = find_hint_offsets(chat);
  StateHints hints{.boundary = place(offsets.boundary), .turn_end = place(offsets.turn_end)};
  std::size_t previous = hints.boundary.value_or(0);
  for (const std::size_t offset : offsets.inner) {
    if (const std::size_t count = place(offset).value_or(0); count > previous) {
      hints.inner.push_back(count);
      previous = count;
    }
  }
  if (hints.turn_end.value_or(0) <= previous) {
    hints.turn_end.reset();
  }
  return hints;
}

// A passage starts with its message's frame or own text, and lasts until the next one does.
MessageMap map_messages(const RenderedChat& chat, const PlacedTokens& placed) {
  MessageMap map;
  std::vector<bool> is_open(chat.roles.size());
  for (const MarkedText::Span& span : chat.text.spans()) {
    Passage passage{.first_token = map.passages.empty() ? 0 : tokens_before(placed, span.begin),
                    .message = std::nullopt,
                    .role = "tools"};
    if (span.origin.message != Origin::kTools) {
      const auto message = static_cast<std::size_t>(span.origin.message);
      if (is_frame(span) && (is_open[message] || is_blank(chat.text, span))) {
        continue;
      }
      is_open[message] = true;
      passage.message = message;
      passage.role = chat.roles[message];
    }
    if (map.passages.empty() || map.passages.back().message != passage.message) {
      map.passages.push_back(std::move(passage));
    }
  }
  return map;
}

}  // namespace

RenderedChat::RenderedChat(MarkedText rendered, const nlohmann::ordered_json& messages,
                           LastTurn turn)
    : text(std::move(rendered)), last_turn(turn) {
  for (const nlohmann::ordered_json& message : messages) {
    const auto& role = message.at("role").get_ref<const std::string&>();
    roles.push_back(is_standard_role(role) ? role : "other");
  }
}

RenderedChat::RenderedChat(MarkedText rendered, std::vector<std::string> message_roles,
                           LastTurn turn)
    : text(std::move(rendered)), roles(std::move(message_roles)), last_turn(turn) {}

const Passage* MessageMap::at(std::size_t token) const {
  const auto next = std::ranges::upper_bound(passages, token, {}, &Passage::first_token);
  return next == passages.begin() ? nullptr : &*std::prev(next);
}

ChatPrompt encode_chat(const RenderedChat& chat, const Tokenizer& tokenizer) {
  PlacedTokens placed = tokenizer.place_prompt(chat.text);
  StateHints hints = place_hints(chat, placed, tokenizer);
  MessageMap messages = map_messages(chat, placed);
  return {std::move(placed.tokens), std::move(hints), std::move(messages)};
}

std::vector<Token> settled_tokens(const MarkedText& text, std::size_t length,
                                  const Tokenizer& tokenizer) {
  PlacedTokens placed = tokenizer.place_prompt(text);
  placed.tokens.resize(stable_tokens(text.str(), length, placed, tokenizer));
  return std::move(placed.tokens);
}

}  // namespace cairn
