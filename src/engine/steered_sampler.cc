#include "engine/steered_sampler.h"

#include <algorithm>

namespace cairn {
namespace {

using Phase = ReasoningTracker::Phase;

// Models are trained to leave a blank line after the closing tag, which few grammars allow.
constexpr std::size_t kMostLineBreaks = 2;

// Some vocabularies put a blank before a text's first word, so the tokens are taken from the end of
// a longer one if need be.
std::vector<Token> spell(std::string_view text, const Tokenizer& tokenizer) {
  for (const std::string lead : {"", "\n"}) {
    const std::vector<Token> tokens =
        tokenizer.encode(MarkedText::from_template(lead + std::string(text)));
    std::string spelled;
    auto first = tokens.end();
    while (first != tokens.begin() && spelled.size() < text.size()) {
      spelled.insert(0, tokenizer.piece(*--first));
    }
    if (spelled == text) {
      return {first, tokens.end()};
    }
  }
  fail(ErrorCode::kInvalidArgument, "the model's vocabulary cannot spell {:?} of a reasoning tag",
       text);
}

}  // namespace

SteeredSampler::SteeredSampler(const Request& request, const Tokenizer& tokenizer,
                               std::size_t context)
    : tokenizer_(&tokenizer),
      options_(request.sampling),
      context_(context),
      prompt_tokens_(request.prompt.size()),
      shown_(request.shown_tokens),
      close_tag_(request.reasoning.close_tag),
      sampler_(tokenizer, options_, request.prompt, context) {
  const ReasoningOptions& reasoning = request.reasoning;
  if (!reasoning.has_tags()) {
    return;
  }
  for (const std::string& tag : {reasoning.open_tag, reasoning.close_tag}) {
    const std::vector<Token> tokens = tokenizer.encode(MarkedText::from_template(tag));
    shown_.insert(shown_.end(), tokens.begin(), tokens.end());
  }
  closing_ = tokenizer.encode(MarkedText::from_request(reasoning.closing_message));
  const std::vector<Token> tag = tokenizer.encode(MarkedText::from_template(close_tag_));
  closing_.insert(closing_.end(), tag.begin(), tag.end());

  const Phase phase = ReasoningTracker(reasoning).phase();
  const bool may_reason =
      phase == Phase::kReasoning || (phase == Phase::kUndecided && reasoning.is_expected);
  if (!options_.grammar.empty() && may_reason && !reasoning.is_in_grammar) {
    SamplingOptions free = options_;
    free.grammar.clear();
    proposer_.emplace(tokenizer, free, request.prompt, context);
  }
}

bool SteeredSampler::is_end(Token token) const {
  return std::ranges::count(tokenizer_->end_tokens(), token) > 0;
}

std::string SteeredSampler::text_of(Token token) const {
  if (is_end(token)) {
    return {};
  }
  const bool is_shown = std::ranges::count(shown_, token) > 0;
  return tokenizer_->piece(token, is_shown ? ControlTokens::kShow : ControlTokens::kHide);
}

Token SteeredSampler::next(std::span<const float> logits, std::span<const Token> sequence,
                           const ReasoningTracker& tracker) {
  has_reasoned_ =
      has_reasoned_ || tracker.is_reasoning() || tracker.phase() == Phase::kAfterReasoning;
  if (has_reasoned_ && !tracker.is_reasoning()) {
    forced_.clear();  // The message held the tag itself.
  }
  if (is_forcing()) {
    return take_forced();
  }
  if (proposer_) {
    if (const std::optional<Token> token = sample_before_answer(logits, tracker)) {
      return *token;
    }
    if (!begin_answer(sequence)) {
      return force(tracker.rest_of_opening());
    }
  }
  return sampler_.sample(logits);
}

Token SteeredSampler::take_forced() {
  const Token token = forced_.front();
  forced_.pop_front();
  if (proposer_) {
    proposer_->force(token);
  } else {
    sampler_.hold_grammar();
    sampler_.force(token);
    sampler_.release_grammar();
  }
  return token;
}

Token SteeredSampler::force(std::string_view text) {
  const std::vector<Token> tokens = spell(text, *tokenizer_);
  forced_.assign(tokens.begin(), tokens.end());
  return take_forced();
}

// Returns nothing when the model means to answer.
std::optional<Token> SteeredSampler::sample_before_answer(std::span<const float> logits,
                                                          const ReasoningTracker& tracker) {
  if (tracker.phase() == Phase::kAnswer) {
    return std::nullopt;
  }
  const Token token = proposer_->sample(logits);
  const std::string text = text_of(token);
  ReasoningTracker ahead = tracker;
  const ReasoningTracker::Split split = ahead.read(text);
  if (tracker.is_reasoning()) {
    // The grammar must see the answer's first byte.
    return split.answer.empty() ? token : force(split.before_answer);
  }
  if (text.empty() || ahead.phase() == Phase::kAnswer) {
    return std::nullopt;
  }
  if (ahead.phase() == Phase::kUndecided) {
    const bool spells_tag = ahead.rest_of_opening().size() < tracker.rest_of_opening().size();
    return spells_tag ? std::optional(token) : std::nullopt;
  }
  line_breaks_ += tracker.phase() == Phase::kAfterReasoning ? text.size() : 0;
  return line_breaks_ <= kMostLineBreaks ? std::optional(token) : std::nullopt;
}

// Hands the output over to the grammar. Returns false if it is the start of the opening tag, which
// the grammar forbids, so that only reasoning can follow.
bool SteeredSampler::begin_answer(std::span<const Token> sequence) {
  if (has_reasoned_) {
    sampler_.hold_grammar();
  }
  try {
    for (const Token token : sequence.subspan(prompt_tokens_)) {
      sampler_.force(token);
    }
  } catch (const Error&) {
    sampler_ = Sampler(*tokenizer_, options_, sequence.first(prompt_tokens_), context_);
    return false;
  }
  sampler_.release_grammar();
  proposer_.reset();
  return true;
}

}  // namespace cairn
