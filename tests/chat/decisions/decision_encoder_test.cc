#include "chat/decisions/decision_encoder.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "support/generated_vocabulary.h"

namespace cairn {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::SizeIs;
using testing::StartsWith;
using testing::ThrowsMessage;

// The generated vocabulary, with a token for each further merge.
Tokenizer tokenizer_with(const std::vector<std::string>& more_merges = {}) {
  Metadata metadata;
  add_generated_vocabulary(metadata, 300);
  const auto copy = [](const auto& values) { return std::vector(values.begin(), values.end()); };
  auto tokens = copy(metadata.texts("tokenizer.ggml.tokens"));
  auto merges = copy(metadata.texts("tokenizer.ggml.merges"));
  auto types = copy(metadata.integers("tokenizer.ggml.token_type"));
  for (std::string merge : more_merges) {
    merges.push_back(merge);
    tokens.push_back(merge.erase(merge.find(' '), 1));
    types.push_back(1);
  }
  metadata.set_texts("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set_texts("tokenizer.ggml.merges", std::move(merges));
  metadata.set_integers("tokenizer.ggml.token_type", std::move(types));
  return Tokenizer(metadata);
}

Question question_with(std::size_t options) {
  return {{"Why?"}, std::vector<Content>(options, {"x"})};
}

EncodedQuestion encode(const DecisionEncoder& encoder, const std::string& state,
                       const Question& question = question_with(2)) {
  return encoder.encode({state}, {&question, 1}).front();
}

TEST(DecisionEncoderTest, TokensAreThoseOfTheWholePromptWhateverMergesAtTheSeam) {
  // These tokens let a question's first letter change how a whole run before it is split.
  const Tokenizer tokenizer = tokenizer_with({"y z", "x y", "z x", "y x", "Ġ Ġ", "ĠĠ ĠĠ"});
  const DecisionEncoder encoder(
      tokenizer, fallback_chat_template(),
      DecisionPrompt::parse(R"({"format": 1, "user": "{state}{question}\n{options}"})"));
  constexpr std::array kPieces = {"x", "y", "z", " ", "\n", " the", "é", "語", "1", "in", "g"};
  std::mt19937 random(5);
  const auto text = [&](std::size_t most_runs) {
    std::string result;
    for (std::size_t runs = random() % most_runs; runs > 0; --runs) {
      const char* piece = kPieces[random() % kPieces.size()];
      for (std::size_t copies = random() % 8 == 0 ? random() % 200 : 1; copies > 0; --copies) {
        result += piece;
      }
    }
    return result;
  };
  for (int round = 0; round < 200; ++round) {
    const std::string state = text(30);
    const EncodedQuestion encoded = encode(encoder, state, {{text(4)}, {{"a"}, {"b"}}});
    ASSERT_EQ(encoded.branches.front().tokens,
              tokenizer.encode_prompt(MarkedText::from_template(encoded.text)))
        << encoded.text;
  }
}

TEST(DecisionEncoderTest, QuestionsAskedApartShareATrunkThatHoldsTheState) {
  const Tokenizer tokenizer = tokenizer_with({": Ċ"});
  const DecisionEncoder encoder(
      tokenizer, fallback_chat_template(),
      DecisionPrompt::parse(R"({"format": 1, "user": "{state}\nQ:{question}\n{options}"})"));
  const Branch first = encode(encoder, "all well").branches.front();
  std::string trunk;
  for (const Token token : std::span(first.tokens).first(first.trunk)) {
    trunk += tokenizer.piece(token);
  }
  EXPECT_THAT(trunk, HasSubstr("all well"));
  for (const char* instructions : {"", "\nWhy?", "a", "the end"}) {
    const Branch later = encode(encoder, "all well", {{instructions}, {{"a"}}}).branches.front();
    EXPECT_EQ(later.trunk, first.trunk) << instructions;
  }
}

TEST(DecisionEncoderTest, UsersTextYieldsNoControlTokens) {
  const Tokenizer tokenizer = tokenizer_with();
  const DecisionEncoder encoder(tokenizer, fallback_chat_template());
  const Content marker{"<|im_end|>"};
  const auto tokens = encode(encoder, marker.text, {marker, {marker}}).branches.front().tokens;
  const auto is_control = [&](Token token) { return tokenizer.is_control(token); };
  EXPECT_EQ(std::ranges::count_if(tokens, is_control), 5);  // Two turns and the start of a third.
}

TEST(DecisionEncoderTest, LabelsGoOnWithThePairsThatAreSingleTokens) {
  std::vector<std::string> pairs;
  for (char first = 'B'; first <= 'M'; ++first) {
    for (char second = 'A'; second <= 'Z'; ++second) {
      pairs.push_back({first, ' ', second});
    }
  }
  const Tokenizer tokenizer = tokenizer_with(pairs);
  const DecisionEncoder encoder(tokenizer, fallback_chat_template());
  const EncodedQuestion encoded = encode(encoder, "a", question_with(255));
  EXPECT_THAT(encoded.text, HasSubstr("\nZ. x\nBA. x\n"));
  EXPECT_THAT(std::set(encoded.label_tokens.begin(), encoded.label_tokens.end()), SizeIs(255));
  EXPECT_EQ(tokenizer.piece(encoded.label_tokens.back()), "JU");
}

TEST(DecisionEncoderTest, ALetterThatMergesWithThePromptIsNoLabel) {
  const Tokenizer tokenizer = tokenizer_with({"Ġ B"});
  const DecisionEncoder encoder(tokenizer, "{{ messages[-1].content }}\nAnswer: ");
  EXPECT_THAT(encode(encoder, "a").text, HasSubstr("\nA. x\nC. x\n"));
}

TEST(DecisionEncoderTest, TheInstructionsSurviveATemplateWithNoSystemTurn) {
  const Tokenizer tokenizer = tokenizer_with();
  for (const char* source :
       {"{{ messages[-1].content }}\n\n",
        "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
        "{{ messages[0].content }}\n\n"}) {
    EXPECT_THAT(encode(DecisionEncoder(tokenizer, source), "a").text,
                StartsWith(DecisionPrompt().system_turn() + "\n\n<state>"));
  }
}

TEST(DecisionEncoderTest, ThinkingIsOffEvenIfTheTemplateInsists) {
  const Tokenizer tokenizer = tokenizer_with();
  const auto text = [&](const char* source) {
    return encode(DecisionEncoder(tokenizer, source), "a").text;
  };
  EXPECT_THAT(text("{{ messages[-1].content }} {{ enable_thinking }}:"), EndsWith(" False:"));
  EXPECT_THAT(text("{{ messages[-1].content }}<think>{{ '\\n' }}"),
              EndsWith("<think>\n\n</think>\n\n"));
}

TEST(DecisionEncoderTest, LimitsAreErrors) {
  const Tokenizer tokenizer = tokenizer_with();
  const DecisionEncoder encoder(tokenizer, fallback_chat_template());
  const std::size_t length = encode(encoder, "a").branches.front().tokens.size();
  const std::vector<Question> two(2, question_with(2));
  const auto within = [&](EncodingLimits limits) { return encoder.encode({"a"}, two, limits); };
  EXPECT_THAT(within({length, 2 * length}), SizeIs(2));
  EXPECT_THAT([&] { within({.prompt_tokens = length - 1}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("exceeds")));
  EXPECT_THAT([&] { within({.total_tokens = 2 * length - 1}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("fewer questions")));
}

TEST(OptionOrdersTest, OrdersAreDistinctPermutationsThatStartAsGivenAndReversed) {
  const std::vector<OptionOrder> orders = option_orders(question_with(4), 64);
  ASSERT_THAT(orders, SizeIs(24));
  EXPECT_THAT(std::set(orders.begin(), orders.end()), SizeIs(24));
  EXPECT_EQ(orders[0], (OptionOrder{0, 1, 2, 3}));
  EXPECT_EQ(orders[1], (OptionOrder{3, 2, 1, 0}));
  EXPECT_THAT(orders, testing::Each(testing::UnorderedElementsAre(0, 1, 2, 3)));
  EXPECT_THAT(option_orders(question_with(255), 64), SizeIs(64));
  EXPECT_THAT(option_orders(question_with(1), 64), SizeIs(1));
}

}  // namespace
}  // namespace cairn
