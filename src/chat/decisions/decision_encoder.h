#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "chat/chat_template.h"
#include "chat/decisions/decision_prompt.h"
#include "chat/decisions/option_labels.h"
#include "chat/decisions/option_orders.h"
#include "chat/decisions/question.h"
#include "text/tokenizer.h"

namespace cairn {

// A question with its options in one order.
struct Branch {
  std::vector<Token> tokens;  // Of the whole prompt.
  std::size_t trunk = 0;      // How many of them every question about this state starts with.
  OptionOrder order;
};

struct EncodedQuestion {
  std::string text;                 // The rendered prompt of the first branch.
  std::vector<Token> label_tokens;  // One for each option.
  std::vector<Branch> branches;     // The first has the options in their given order.
};

struct EncodingLimits {
  std::size_t prompt_tokens = std::numeric_limits<std::size_t>::max();
  std::size_t total_tokens = std::numeric_limits<std::size_t>::max();  // Over all branches.
};

// Turns a state and its questions into prompts, through a chat template with thinking off. Any
// thread may call it. The tokenizer must outlive it.
class DecisionEncoder {
 public:
  // Each question gets up to `orders` branches. Throws kInvalidArgument if the template fails.
  DecisionEncoder(const Tokenizer& tokenizer, std::string_view chat_template,
                  DecisionPrompt prompt = {}, std::size_t orders = 1);

  const std::string& prompt_version() const { return prompt_.version(); }
  // Up to kMostOptions, as the vocabulary allows.
  std::size_t most_options() const { return labels_.names.size(); }

  // Tokenises the state once. A question's result does not depend on the others. Throws
  // ContextOverflow for a prompt over its limit, kUnsupported for more than most_options(), and
  // kInvalidArgument.
  std::vector<EncodedQuestion> encode(const Content& state, std::span<const Question> questions,
                                      const EncodingLimits& limits = {}) const;

 private:
  MarkedText render(const Content& state, const Question& question) const;
  bool template_shows_system_turn() const;
  void check_option_count(std::size_t count) const;

  const Tokenizer* tokenizer_;
  ChatTemplate template_;
  DecisionPrompt prompt_;
  std::size_t orders_;
  bool has_system_turn_ = true;
  OptionLabels labels_;
};

}  // namespace cairn
