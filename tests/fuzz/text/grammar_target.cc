#include <nlohmann/json.hpp>

#include <random>

#include "base/error.h"
#include "chat/chat_json.h"
#include "chat/output/output_format.h"
#include "fuzz/text/text_targets.h"
#include "server/json_fields.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/matcher.h"
#include "text/tokenizer.h"

namespace cairn::fuzz {
namespace {

constexpr std::size_t kLongestWalk = 32;

struct GrammarWalk {
  std::string text;
  bool is_complete = false;
  bool is_stuck = false;
};

// Writes random text that the grammar allows.
GrammarWalk walk_grammar(const std::string& gbnf, std::size_t seed) {
  const Tokenizer& tokenizer = byte_tokenizer();
  GrammarMatcher matcher(gbnf, tokenizer);
  std::minstd_rand random(seed);
  const std::vector<float> logits(tokenizer.size());
  GrammarWalk walk;
  for (std::size_t step = 0; step < kLongestWalk; ++step) {
    const std::vector<float> masked = matcher.mask(logits);
    // Half of the time it tries to close a string, so that answers end.
    const std::size_t first = random() % 2 == 0 ? '"' : random() % masked.size();
    ensure(matcher.allows(static_cast<Token>(first)) == (masked[first] == 0),
           "the mask holds the tokens that are allowed");
    auto allowed = std::find(masked.begin() + static_cast<int>(first), masked.end(), 0.0F);
    allowed = allowed != masked.end() ? allowed : std::ranges::find(masked, 0.0F);
    walk.is_stuck = allowed == masked.end();
    const auto token = static_cast<Token>(allowed - masked.begin());
    if (walk.is_stuck || std::ranges::count(tokenizer.end_tokens(), token) > 0) {
      break;
    }
    matcher.accept(token);
    walk.text += tokenizer.piece(token);
  }
  walk.is_complete = matcher.is_complete();
  return walk;
}

void walk_schema(const Json& schema, const Notation& notation, std::size_t seed) {
  std::string gbnf;
  append_schema_rules(gbnf, "root", schema, "", notation);
  GrammarWalk walk;
  try {
    walk = walk_grammar(gbnf, seed);
  } catch (const Error&) {
    ensure_valid_gbnf(gbnf);
    throw;
  }
  ensure(!walk.is_stuck, "a schema's grammar has no dead end");
  ensure(!walk.is_complete || !notation.mark.empty() || is_json(walk.text),
         "a schema's grammar spells JSON");
}

}  // namespace

void ensure_valid_gbnf(const std::string& gbnf) {
  try {
    parse_gbnf(gbnf, byte_tokenizer());
  } catch (const Error& error) {
    ensure(std::string_view(error.what()).starts_with("the grammar is too large"), error.what());
  }
}

// A JSON Schema if it starts with a brace, and otherwise GBNF.
void run_grammar(std::string_view input) {
  if (!input.starts_with('{')) {
    walk_grammar(std::string(input), input.size());
    return;
  }
  const Notation gemma{std::string(kGemmaQuote), gbnf_literal(kGemmaQuote)};
  walk_schema(parse_json_object(input), input.size() % 4 == 0 ? gemma : Notation(), input.size());
}

}  // namespace cairn::fuzz
