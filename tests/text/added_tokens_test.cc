#include "text/added_tokens.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <llama.h>

#include <array>
#include <random>

#include "text/tokenizer.h"
#include "weights/metadata.h"

namespace cairn {
namespace {

// SentencePiece puts a space after each added token, so a wrong cut shows.
Metadata vocabulary_with_overlapping_tags() {
  std::vector<std::string> tokens = {"<unk>", "<s>", "</s>", "▁", "a", "b", "x", "ax", "xa"};
  std::vector<std::int64_t> types = {2, 3, 3, 1, 1, 1, 1, 1, 1};
  tokens.insert(tokens.end(), {"ab", "bba", "abab", "<t>"});
  types.resize(tokens.size(), 4);
  for (int byte = 0; byte < 256; ++byte) {
    tokens.push_back(fmt::format("<0x{:02X}>", byte));
    types.push_back(6);
  }
  Metadata metadata;
  metadata.set_text("tokenizer.ggml.model", "llama");
  metadata.set_reals("tokenizer.ggml.scores", std::vector<double>(tokens.size(), -1));
  metadata.set_texts("tokenizer.ggml.tokens", tokens);
  metadata.set_integers("tokenizer.ggml.token_type", types);
  return metadata;
}

TEST(AddedTokens, ATextWithManyGoesInShortPartsThatGiveTheTokensOfTheWhole) {
  const Tokenizer tokenizer(vocabulary_with_overlapping_tags());
  std::mt19937 random(1);
  constexpr std::array kPieces = {"a", "b", "ab", "bbab", "x", " ", "<t>"};
  for (int round = 0; round < 8; ++round) {
    std::string text;
    while (text.size() < 10000) {
      text += kPieces[random() % kPieces.size()];
    }
    EXPECT_GT(AddedTokens(tokenizer.vocabulary()).split(text).size(), 5);
    std::vector<Token> whole(3 * text.size());
    whole.resize(llama_tokenize(tokenizer.vocabulary(), text.data(), static_cast<int>(text.size()),
                                whole.data(), static_cast<int>(whole.size()), false, false));
    EXPECT_TRUE(tokenizer.encode(MarkedText::from_request(text)) == whole) << round;
  }
}

}  // namespace
}  // namespace cairn
