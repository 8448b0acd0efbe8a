#include "quality/corpus.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/tokenizer.h"

namespace cairn {

void Corpus::keep_chunks(std::size_t most) {
  tokens.resize((most == 0 ? chunks() : std::min(most, chunks())) * context);
}

Corpus cut_text(const Tokenizer& tokenizer, std::string text, const std::string& source,
                std::size_t context, std::size_t most_chunks) {
  if (context < Corpus::kShortestContext) {
    fail(ErrorCode::kInvalidArgument, "-c {} leaves no token to score; give at least {}", context,
         Corpus::kShortestContext);
  }
  // llama.cpp drops it too, and both must cut a text alike.
  if (text.ends_with('\n')) {
    text.pop_back();
  }
  Corpus corpus{context, tokenizer.encode_prompt(MarkedText::from_request(std::move(text)))};
  if (corpus.chunks() == 0) {
    fail(ErrorCode::kInvalidArgument,
         "{} has {} tokens, and one chunk takes {}; give a longer text or lower -c", source,
         corpus.tokens.size(), context);
  }
  corpus.keep_chunks(most_chunks);
  return corpus;
}

std::optional<Token> leading_token(const Tokenizer& tokenizer) {
  const std::vector<Token> tokens = tokenizer.encode_prompt({});
  return tokens.empty() ? std::nullopt : std::optional(tokens.front());
}

}  // namespace cairn
