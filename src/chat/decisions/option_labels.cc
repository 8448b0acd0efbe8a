#include "chat/decisions/option_labels.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "chat/decisions/question.h"

namespace cairn {
namespace {

// A label could only merge with the last word, and there are thousands to try.
constexpr std::size_t kTokensOfEnding = 16;

std::vector<std::string> candidate_names() {
  constexpr std::string_view kUpper = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  constexpr std::string_view kLower = "abcdefghijklmnopqrstuvwxyz";
  std::vector<std::string> names;
  const auto add_each = [&](std::string_view start, std::string_view characters) {
    for (const char character : characters) {
      names.push_back(std::string(start) + character);
    }
  };
  const auto add_pairs = [&](std::string_view firsts, std::string_view seconds) {
    for (const char& first : firsts) {
      add_each({&first, 1}, seconds);
    }
  };
  add_each("", kUpper);
  add_pairs(kUpper, kUpper);
  add_each("", kLower);
  add_each("", "0123456789");
  add_pairs(kUpper, kLower);
  add_pairs(kLower, kLower);
  return names;
}

MarkedText ending_of(const Tokenizer& tokenizer, const MarkedText& prompt) {
  const std::vector<std::size_t> ends = tokenizer.place_prompt(prompt).ends;
  const bool is_long = ends.size() > kTokensOfEnding;
  return prompt.slice(is_long ? ends[ends.size() - kTokensOfEnding - 1] : 0, prompt.size());
}

}  // namespace

OptionLabels find_option_labels(const Tokenizer& tokenizer, const MarkedText& prompt) {
  const MarkedText ending = ending_of(tokenizer, prompt);
  const std::vector<Token> before = tokenizer.encode(ending);
  OptionLabels labels;
  for (const std::string& name : candidate_names()) {
    MarkedText answered = ending;
    answered.append(name, false);
    const std::vector<Token> after = tokenizer.encode(answered);
    const bool adds_one_token = after.size() == before.size() + 1 &&
                                std::ranges::equal(before, std::span(after).first(before.size()));
    if (adds_one_token && std::ranges::count(labels.tokens, after.back()) == 0) {
      labels.names.push_back(name);
      labels.tokens.push_back(after.back());
    }
    if (labels.names.size() == kMostOptions) {
      break;
    }
  }
  return labels;
}

}  // namespace cairn
