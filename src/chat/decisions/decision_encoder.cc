#include "chat/decisions/decision_encoder.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "chat/decisions/trunk.h"
#include "engine/request.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

template <class Range>
std::size_t common_start(const Range& one, const Range& other) {
  return static_cast<std::size_t>(std::ranges::mismatch(one, other).in1 - one.begin());
}

Question example_question(const std::string& word) {
  return {{word}, {{word}}};
}

Question reordered(const Question& question, const OptionOrder& order) {
  Question result{question.instructions, {}};
  for (const std::size_t option : order) {
    result.options.push_back(question.options[option]);
  }
  return result;
}

// Some templates open a reasoning block whatever they are told.
void close_reasoning(MarkedText& prompt) {
  const std::string_view text = prompt.str();
  if (text.substr(0, text.find_last_not_of('\n') + 1).ends_with("<think>")) {
    prompt.append("\n</think>\n\n", true);
  }
}

}  // namespace

DecisionEncoder::DecisionEncoder(const Tokenizer& tokenizer, std::string_view chat_template,
                                 DecisionPrompt prompt, std::size_t orders)
    : tokenizer_(&tokenizer),
      template_(chat_template, tokenizer.bos_text(), tokenizer.eos_text()),
      prompt_(std::move(prompt)),
      orders_(orders),
      labels_{.names = {"A"}, .tokens = {}} {  // Enough for an example.
  has_system_turn_ = !prompt_.system_turn().empty() && template_shows_system_turn();
  labels_ = find_option_labels(tokenizer, render({"a"}, example_question("a")));
}

std::vector<EncodedQuestion> DecisionEncoder::encode(const Content& state,
                                                     std::span<const Question> questions,
                                                     const EncodingLimits& limits) const {
  if (questions.empty()) {
    return {};
  }
  for (const Question& question : questions) {
    check_option_count(question.options.size());
  }
  // The trunk comes from made-up questions, so that later questions about the state find it too.
  const MarkedText example = render(state, example_question("a"));
  const Trunk trunk(*tokenizer_, example,
                    common_start(example.str(), render(state, example_question("b")).str()));

  std::vector<EncodedQuestion> all;
  std::size_t total_tokens = 0;
  for (const Question& question : questions) {
    EncodedQuestion& encoded = all.emplace_back();
    const auto labels = std::span(labels_.tokens).first(question.options.size());
    encoded.label_tokens.assign(labels.begin(), labels.end());
    for (OptionOrder& order : option_orders(question, orders_)) {
      const MarkedText text = render(state, reordered(question, order));
      std::vector<Token> tokens = trunk.encode(text);
      if (tokens.size() > limits.prompt_tokens) {
        throw ContextOverflow(tokens.size(), limits.prompt_tokens);
      }
      total_tokens += tokens.size();
      if (total_tokens > limits.total_tokens) {
        fail(ErrorCode::kInvalidArgument,
             "the prompts have more than {} tokens in all; ask fewer questions at once",
             limits.total_tokens);
      }
      if (encoded.branches.empty()) {
        encoded.text = text.str();
      }
      const std::size_t shared = common_start(tokens, trunk.tokens());
      encoded.branches.push_back({std::move(tokens), shared, std::move(order)});
    }
  }
  return all;
}

MarkedText DecisionEncoder::render(const Content& state, const Question& question) const {
  const std::string& system = prompt_.system_turn();
  std::string user = prompt_.user_turn(state, question, labels_.names);
  Json messages = Json::array();
  if (has_system_turn_) {
    messages.push_back({{"role", "system"}, {"content", system}});
  } else if (!system.empty()) {
    user.insert(0, system + "\n\n");
  }
  messages.push_back({{"role", "user"}, {"content", std::move(user)}});
  const Json kwargs = {{"enable_thinking", false}};
  MarkedText text = template_.render({messages, nullptr, &kwargs});
  close_reasoning(text);
  return text;
}

// Some templates refuse a system message, and some drop it.
bool DecisionEncoder::template_shows_system_turn() const {
  constexpr std::string_view kMark = "the system message";
  const Json messages =
      Json::array({{{"role", "system"}, {"content", kMark}}, {{"role", "user"}, {"content", "a"}}});
  try {
    return template_.render({messages}).str().find(kMark) != std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

void DecisionEncoder::check_option_count(std::size_t count) const {
  if (count == 0 || count > kMostOptions) {
    fail(ErrorCode::kInvalidArgument, "a question has {} options; give it 1 to {}", count,
         kMostOptions);
  }
  if (most_options() == 0) {
    fail(ErrorCode::kUnsupported,
         "no letter is a token of its own after this chat template's last word; give another with "
         "--chat-template-file");
  }
  if (count > most_options()) {
    fail(ErrorCode::kUnsupported,
         "a question has {} options, but this model has single tokens for only {} labels; use "
         "fewer options",
         count, most_options());
  }
}

}  // namespace cairn
