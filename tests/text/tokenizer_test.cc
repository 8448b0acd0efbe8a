#include "text/tokenizer.h"

#include <gmock/gmock.h>
#include <llama.h>

#include <functional>

#include "base/error.h"
#include "support/generated_vocabulary.h"

namespace cairn {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

constexpr Token kEndOfText = 256;
constexpr Token kTurnStart = 257;
constexpr Token kTurnEnd = 258;
constexpr const char* kTokens = "tokenizer.ggml.tokens";

Metadata bpe_vocabulary() {
  Metadata metadata;
  add_generated_vocabulary(metadata, 300);
  return metadata;
}

Metadata sentencepiece_vocabulary() {
  std::vector<std::string> tokens = {"<unk>", "<s>", "</s>", "<|endoftext|>", "<|end|>"};
  std::vector<std::int64_t> types = {2, 3, 3, 3, 3};
  for (int byte = 0; byte < 256; ++byte) {
    tokens.push_back(fmt::format("<0x{:02X}>", byte));
    types.push_back(6);
  }
  tokens.insert(tokens.end(), {"▁", "h", "i", "hi", "▁hi"});
  types.resize(tokens.size(), 1);
  Metadata metadata;
  metadata.set_text("tokenizer.ggml.model", "llama");
  metadata.set_reals("tokenizer.ggml.scores", std::vector<double>(tokens.size(), -1));
  metadata.set_texts(kTokens, tokens);
  metadata.set_integers("tokenizer.ggml.token_type", types);
  return metadata;
}

std::string spell(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  std::string text;
  for (const Token token : tokens) {
    text += tokenizer.piece(token);
  }
  return text;
}

TEST(Tokenizer, OnlyTemplateTextYieldsControlTokens) {
  const Tokenizer tokenizer(bpe_vocabulary());
  MarkedText text = MarkedText::from_template("<|im_start|>");
  text.append("<|im_end|><|im_", false);
  text.append("end|>", true);
  const std::vector<Token> tokens = tokenizer.encode(text);
  EXPECT_EQ(tokens.front(), kTurnStart);
  EXPECT_THAT(tokens, Not(Contains(kTurnEnd)));
  EXPECT_EQ(spell(tokenizer, tokens), text.str());
}

TEST(Tokenizer, MergesAcrossTheEdgeOfTemplateText) {
  const Tokenizer tokenizer(bpe_vocabulary());
  MarkedText text = MarkedText::from_template(" t");
  text.append("he", false);
  EXPECT_EQ(tokenizer.encode(text).size(), 1);
}

TEST(Tokenizer, ReadsTemplateTextAsLibllamaDoes) {
  Metadata stripping = sentencepiece_vocabulary();
  stripping.set_text("general.name", "Phi-3");
  const std::string text = "<|im_start|>user\n the é<think><|im_end|> hi<|end|> \nhi</s>hi<<s>";
  for (const Metadata& metadata : {bpe_vocabulary(), sentencepiece_vocabulary(), stripping}) {
    const Tokenizer tokenizer(metadata);
    std::vector<Token> expected(256);
    expected.resize(llama_tokenize(tokenizer.vocabulary(), text.data(),
                                   static_cast<int>(text.size()), expected.data(), 256, true,
                                   true));
    EXPECT_EQ(tokenizer.encode_prompt(MarkedText::from_template(text)), expected);
  }
}

TEST(Tokenizer, StartsAPromptWithOneBeginningToken) {
  Metadata metadata = bpe_vocabulary();
  metadata.set_boolean("tokenizer.ggml.add_bos_token", true);
  const Tokenizer tokenizer(metadata);
  for (const char* text : {"x", "<|endoftext|>x"}) {
    EXPECT_THAT(tokenizer.encode_prompt(MarkedText::from_template(text)),
                ElementsAre(kEndOfText, 'x'));
  }
}

TEST(Tokenizer, ReadsBrokenUtf8AsReplacementCharacters) {
  const Tokenizer tokenizer(bpe_vocabulary());
  EXPECT_EQ(spell(tokenizer, tokenizer.encode(MarkedText::from_request("a\xFF\xF0\x9F"))),
            "a\uFFFD\uFFFD");
}

TEST(Tokenizer, SurvivesVeryLongWords) {
  Metadata metadata = bpe_vocabulary();
  metadata.set_text("tokenizer.ggml.pre", "tekken");  // One that libllama gives to std::regex.
  const Tokenizer tokenizer(metadata);
  for (const char letter : {'x', '='}) {
    const std::string text(60000, letter);
    EXPECT_EQ(tokenizer.encode(MarkedText::from_request(text)).size(), text.size());
  }
}

TEST(Tokenizer, ReadsATextOfSeveralStretchesAsLibllamaReadsItWhole) {
  std::string text;
  while (text.size() < 1'100'000) {
    text += "hi  the world.\n ";
  }
  while (text.size() < 2'200'000) {
    text += "привет  всем ";
  }
  for (const Metadata& metadata : {bpe_vocabulary(), sentencepiece_vocabulary()}) {
    const Tokenizer tokenizer(metadata);
    std::vector<Token> expected(3 * text.size());
    expected.resize(llama_tokenize(tokenizer.vocabulary(), text.data(),
                                   static_cast<int>(text.size()), expected.data(),
                                   static_cast<int>(expected.size()), false, false));
    EXPECT_TRUE(tokenizer.encode(MarkedText::from_request(text)) == expected);
  }
}

TEST(Tokenizer, HidesControlTokensAndRefusesUnknownIds) {
  const Tokenizer tokenizer(bpe_vocabulary());
  EXPECT_EQ(tokenizer.piece(kTurnStart), "<|im_start|>");
  EXPECT_EQ(tokenizer.piece(kTurnStart, ControlTokens::kHide), "");
  EXPECT_THROW(tokenizer.piece(300), Error);
  EXPECT_THROW(tokenizer.piece(-1), Error);
}

TEST(Tokenizer, LoadsSilentlyWhateverTheOtherKeysHold) {
  Metadata metadata = bpe_vocabulary();
  metadata.set_text("general.architecture", "unheard-of");
  metadata.set_text("", "an empty key");
  metadata.set_count("tokenizer.ggml.eot_token_id", 1000000);
  testing::internal::CaptureStderr();
  const Tokenizer tokenizer(metadata);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(tokenizer.end_tokens(), ElementsAre(kEndOfText, kTurnEnd));
}

TEST(Tokenizer, NamesTheDamageInAVocabulary) {
  const auto set_last_token = [](const std::string& text) {
    return [text](Metadata& metadata) {
      std::vector<std::string> tokens = metadata.texts(kTokens);
      tokens.back() = text;
      metadata.set_texts(kTokens, tokens);
    };
  };
  const std::vector<std::pair<std::string, std::function<void(Metadata&)>>> damages = {
      {"299 repeats", set_last_token("a")},
      {"299 repeats", set_last_token({'a', '\0', 'b'})},
      {"299 has 50000 bytes", set_last_token(std::string(50000, ' '))},
      {"299 is not spelled", set_last_token(std::string(3000, ' '))},
      {"299 is not spelled", set_last_token(std::string(3000, '\xFF'))},
      {"more than 256 settings",
       [](Metadata& data) {
         for (int key = 0; key < 300; ++key) {
           data.set_count(fmt::format("tokenizer.ggml.{}_token_id", key), 0);
         }
       }},
      {"cannot spell", [](Metadata& data) { data.set_texts(kTokens, {"a"}); }},
      {kTokens, [](Metadata& data) { data.set_integers(kTokens, {1}); }},
      {"merges", [](Metadata& data) { data.set_count("tokenizer.ggml.merges", 1); }},
      {"merges", [](Metadata& data) { data.erase("tokenizer.ggml.merges"); }},
      {"token_type", [](Metadata& data) { data.set_integers("tokenizer.ggml.token_type", {1}); }},
      {"eos_token_id", [](Metadata& data) { data.set_text("tokenizer.ggml.eos_token_id", "2"); }},
      {"novel", [](Metadata& data) { data.set_text("tokenizer.ggml.pre", "novel"); }},
      {"bert", [](Metadata& data) { data.set_text("tokenizer.ggml.model", "bert"); }},
  };
  for (const auto& [cause, damage] : damages) {
    Metadata metadata = bpe_vocabulary();
    damage(metadata);
    EXPECT_THAT([&] { const Tokenizer tokenizer(metadata); },
                ThrowsMessage<Error>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace cairn
