#include "text/sampler.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "text/grammar/matcher.h"
#include "text/sampler_chain.h"

namespace cairn {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();
// Enough to force any token, and far from overflow.
constexpr float kStrongestBias = 1e9F;

llama_token_data_array as_array(std::span<llama_token_data> candidates) {
  return {candidates.data(), candidates.size(), -1, false};
}

}  // namespace

Sampler::Sampler(const Tokenizer& tokenizer, const SamplingOptions& options,
                 std::span<const Token> prompt, std::size_t longest_sequence)
    : tokenizer_(&tokenizer),
      chain_(make_sampler_chain(tokenizer, options, longest_sequence)),
      grammar_(options.grammar.empty()
                   ? nullptr
                   : std::make_unique<GrammarMatcher>(options.grammar, tokenizer)),
      candidates_needed_(candidates_needed(options)),
      penalised_history_(penalised_history(options, longest_sequence)),
      is_adjusted_(tokenizer.size()) {
  tokenizer.check(prompt);
  for (const ScoredToken& bias : options.logit_bias) {
    tokenizer.check({&bias.token, 1});
    bias_[bias.token] += std::min(bias.score, kStrongestBias);
  }
  if (options.ignore_eos) {
    for (const Token token : tokenizer.end_tokens()) {
      bias_[token] = kBanned;
    }
  }
  for (const auto& [token, bias] : bias_) {
    mark_adjusted(token);
  }
  // As in llama-server, the penalties count the prompt.
  for (const Token token : prompt.last(std::min(prompt.size(), penalised_history_))) {
    remember(token);
  }
}

Sampler::Sampler(Sampler&&) noexcept = default;
Sampler& Sampler::operator=(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

Token Sampler::sample(std::span<const float> logits) {
  ensure(logits.size() == tokenizer_->size(), "there is a logit for each token");
  Token token = draw_from(logits);
  // As in llama.cpp, the grammar judges the whole vocabulary only if it refuses the first choice.
  if (!grammar_allows(token)) {
    token = draw_from(allowed_logits(logits));
  }
  accept(token);
  return token;
}

void Sampler::force(Token token) {
  tokenizer_->check({&token, 1});
  if (!grammar_allows(token)) {
    fail(ErrorCode::kInvalidArgument, "the grammar forbids the text {:?} here",
         tokenizer_->piece(token));
  }
  accept(token);
}

bool Sampler::is_end(Token token) const {
  return std::ranges::count(tokenizer_->end_tokens(), token) > 0;
}

void Sampler::accept(Token token) {
  if (grammar_ && !grammar_held_) {
    grammar_->accept(token);
  }
  remember(token);
}

Token Sampler::draw_from(std::span<const float> logits) {
  if (candidates_needed_ > 0) {
    list_likely(logits);
  } else {
    list_all(logits);
  }
  return draw();
}

void Sampler::list_all(std::span<const float> logits) {
  candidates_.resize(logits.size());
  for (std::size_t id = 0; id < logits.size(); ++id) {
    candidates_[id] = candidate(static_cast<Token>(id), logits[id]);
  }
}

void Sampler::list_likely(std::span<const float> logits) {
  candidates_.clear();
  for (const ScoredToken& entry : top_logits(logits, candidates_needed_, is_adjusted_)) {
    candidates_.push_back(candidate(entry.token, entry.score));
  }
  for (const Token token : adjusted_) {
    candidates_.push_back(candidate(token, logits[static_cast<std::size_t>(token)]));
  }
}

llama_token_data Sampler::candidate(Token token, float logit) const {
  check_logit(logit);
  if (is_adjusted_[static_cast<std::size_t>(token)]) {
    const auto bias = bias_.find(token);
    logit += bias == bias_.end() ? 0 : bias->second;
  }
  return {token, logit, 0};
}

Token Sampler::draw() {
  // Several stages take the logarithm of a banned token's probability, and then sort the NaNs.
  std::erase_if(candidates_, [](const llama_token_data& each) { return each.logit == kBanned; });
  if (candidates_.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "logit_bias, ignore_eos and grammar leave nothing to choose from; relax one of them");
  }
  llama_token_data_array array = as_array(candidates_);
  llama_sampler_apply(chain_.get(), &array);
  if (array.selected < 0) {
    fail(ErrorCode::kInvalidArgument, "the samplers leave nothing to choose from; relax them");
  }
  return array.data[array.selected].id;
}

bool Sampler::grammar_allows(Token token) {
  return !grammar_ || (grammar_held_ && !is_end(token)) || grammar_->allows(token);
}

std::vector<float> Sampler::allowed_logits(std::span<const float> logits) {
  if (!grammar_held_) {
    return grammar_->mask(logits);
  }
  std::vector<float> allowed(logits.begin(), logits.end());
  for (const Token token : tokenizer_->end_tokens()) {
    allowed[static_cast<std::size_t>(token)] = kBanned;
  }
  return allowed;
}

void Sampler::remember(Token token) {
  llama_sampler_accept(chain_.get(), token);
  if (penalised_history_ > 0) {
    mark_adjusted(token);
  }
}

void Sampler::mark_adjusted(Token token) {
  if (!is_adjusted_[static_cast<std::size_t>(token)]) {
    is_adjusted_[static_cast<std::size_t>(token)] = true;
    adjusted_.push_back(token);
  }
}

}  // namespace cairn
