#include "text/sampler.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>
#include <set>

#include "base/error.h"
#include "support/generated_vocabulary.h"
#include "text/sampler_chain.h"

namespace cairn {
namespace {

constexpr std::size_t kVocabulary = 1003;
constexpr std::size_t kContext = 256;
constexpr Token kTurnEnd = 258;

const Tokenizer& tokenizer() {
  static const Tokenizer shared = [] {
    Metadata metadata;
    add_generated_vocabulary(metadata, kVocabulary);
    return Tokenizer(metadata);
  }();
  return shared;
}

// A few tokens stay likely throughout, so that repeats and their penalties matter.
std::vector<float> random_logits(std::mt19937& random) {
  std::normal_distribution<float> normal(0, 1);
  std::vector<float> logits(kVocabulary);
  for (std::size_t id = 0; id < kVocabulary; ++id) {
    logits[id] = normal(random) + (id % 250 == 2 ? 3.0F : 0.0F);
  }
  return logits;
}

// llama.cpp's way: the bias, then the chain, over the whole vocabulary.
Token sample_from_all(llama_sampler* chain, const SamplingOptions& options,
                      const std::vector<float>& logits) {
  std::vector<llama_token_data> all(logits.size());
  for (std::size_t id = 0; id < logits.size(); ++id) {
    all[id] = {static_cast<Token>(id), logits[id], 0};
  }
  for (const ScoredToken& bias : options.logit_bias) {
    all[bias.token].logit += bias.score;
  }
  llama_token_data_array array{all.data(), all.size(), -1, false};
  llama_sampler_apply(chain, &array);
  const Token token = array.data[array.selected].id;
  llama_sampler_accept(chain, token);
  return token;
}

TEST(Sampler, PreselectionChangesNoChoice) {
  using Options = SamplingOptions;
  // Each setting is tried alone and with every other.
  const std::vector<std::function<void(Options&)>> settings = {
      [](Options& options) { options.top_k = 3; },
      [](Options& options) { options.top_k = 0; },
      [](Options& options) { options.temperature = 0; },
      [](Options& options) { options.dynatemp_range = 0.7F; },
      [](Options& options) { options.repeat_penalty = 3; },
      [](Options& options) { options.presence_penalty = -3; },
      [](Options& options) { options.dry_multiplier = 4, options.dry_allowed_length = 1; },
      [](Options& options) { options.top_n_sigma = 1; },
      [](Options& options) { options.typical_p = 0.5F; },
      [](Options& options) { options.xtc_probability = 0.5F; },
      [](Options& options) { options.mirostat = 2; },
      [](Options& options) { options.logit_bias = {{7, 4}, {2, -9}, {7, 0.5F}}; },
      [](Options& options) { options.stages = stages_lettered("pedkt"); },
      [](Options& options) { options.stages = stages_lettered("ketma"); },
  };
  const std::vector<Token> prompt = {2, 252, 11, 2, 252};
  std::mt19937 random(1);
  for (std::size_t first = 0; first < settings.size(); ++first) {
    for (std::size_t second = first; second < settings.size(); ++second) {
      Options options;
      options.seed = random();
      settings[first](options);
      settings[second](options);
      Sampler sampler(tokenizer(), options, prompt, kContext);
      const llama_sampler_ptr chain = make_sampler_chain(tokenizer(), options, kContext);
      for (const Token token : prompt) {
        llama_sampler_accept(chain.get(), token);
      }
      for (int step = 0; step < 30; ++step) {
        const std::vector<float> logits = random_logits(random);
        ASSERT_EQ(sampler.sample(logits), sample_from_all(chain.get(), options, logits))
            << "settings " << first << " and " << second << ", step " << step;
      }
    }
  }
}

TEST(Sampler, ASeedDrawsAsInLlamaCppsDefaultChain) {
  const llama_sampler_ptr chain(llama_sampler_chain_init(llama_sampler_chain_default_params()));
  for (llama_sampler* stage : {llama_sampler_init_top_k(40), llama_sampler_init_top_p(0.95F, 0),
                               llama_sampler_init_min_p(0.05F, 0), llama_sampler_init_temp(0.8F),
                               llama_sampler_init_dist(42)}) {
    llama_sampler_chain_add(chain.get(), stage);
  }
  SamplingOptions options;
  options.seed = 42;
  Sampler sampler(tokenizer(), options, {}, kContext);
  std::mt19937 random(2);
  std::set<Token> seen;
  for (int step = 0; step < 100; ++step) {
    const std::vector<float> logits = random_logits(random);
    const Token token = sampler.sample(logits);
    ASSERT_EQ(token, sample_from_all(chain.get(), options, logits));
    seen.insert(token);
  }
  EXPECT_GT(seen.size(), 20);
}

TEST(Sampler, CommonOptionsNeedFewCandidates) {
  SamplingOptions options;
  options.presence_penalty = 1.5F;
  EXPECT_EQ(candidates_needed(options), 40);
  options.top_k = 0;
  options.temperature = 0;
  EXPECT_EQ(candidates_needed(options), 1);
}

TEST(Sampler, BansHoldAgainstAnyLogit) {
  SamplingOptions options;
  options.top_k = 1;
  options.ignore_eos = true;
  options.logit_bias = {{5, -INFINITY}, {kTurnEnd, INFINITY}};
  std::vector<float> logits(kVocabulary);
  logits[kTurnEnd] = 90;
  logits[5] = 80;
  logits[6] = 1;
  EXPECT_EQ(Sampler(tokenizer(), options, {}, kContext).sample(logits), 6);
}

TEST(Sampler, AGrammarForbidsEndingEarlyAndThenForcesIt) {
  SamplingOptions options;
  options.temperature = 0;
  options.grammar = R"(root ::= "x" [0-9])";
  std::vector<float> logits(kVocabulary);
  logits['y'] = 9;
  logits[kTurnEnd] = 8;
  logits['7'] = 1;
  Sampler sampler(tokenizer(), options, {}, kContext);
  for (const Token expected : {Token{'x'}, Token{'7'}, kTurnEnd}) {
    EXPECT_EQ(sampler.sample(logits), expected);
  }

  options.grammar = R"(root ::= "x")";
  options.logit_bias = {{'x', -INFINITY}};
  EXPECT_THROW(Sampler(tokenizer(), options, {}, kContext).sample(logits), Error);
}

TEST(Sampler, AHeldGrammarOnlyKeepsTheAnswerFromEnding) {
  SamplingOptions options;
  options.temperature = 0;
  options.grammar = R"(root ::= "x")";
  std::vector<float> logits(kVocabulary);
  logits[kTurnEnd] = 9;
  logits['y'] = 8;
  Sampler sampler(tokenizer(), options, {}, kContext);
  sampler.hold_grammar();
  EXPECT_EQ(sampler.sample(logits), 'y');
  sampler.force('z');
  sampler.release_grammar();
  EXPECT_THROW(sampler.force('z'), Error);
  EXPECT_EQ(sampler.sample(logits), 'x');
  EXPECT_EQ(sampler.sample(logits), kTurnEnd);
}

TEST(Sampler, PenaltiesCountAForcedToken) {
  SamplingOptions options;
  options.temperature = 0;
  options.presence_penalty = 5;
  std::vector<float> logits(kVocabulary);
  logits['a'] = 2;
  logits['b'] = 1;
  Sampler sampler(tokenizer(), options, {}, kContext);
  sampler.force('a');
  EXPECT_EQ(sampler.sample(logits), 'b');
}

TEST(Sampler, RefusesLogitsThatAreNotNumbers) {
  std::mt19937 random(3);
  for (const int top_k : {40, 0}) {
    for (const float broken : {NAN, INFINITY}) {
      SamplingOptions options;
      options.top_k = top_k;
      std::vector<float> logits = random_logits(random);
      logits[900] = broken;
      EXPECT_THROW(Sampler(tokenizer(), options, {}, kContext).sample(logits), Error);
    }
  }
}

TEST(Logprobs, AreTheLogSoftmaxToTheLastDigit) {
  // The probabilities are 1/8, 1/2, 1/8 and 1/4, and exp(1000) overflows even a double.
  const double log_two = std::log(2.0);
  const auto logit = [&](int doublings) { return static_cast<float>(1000 + doublings * log_two); };
  const std::vector<float> logits = {logit(0), logit(2), logit(0), logit(1)};
  long double sum = 0;
  for (const float each : logits) {
    sum += std::exp(static_cast<long double>(each));
  }
  const auto expected = [&](Token token) {
    return ScoredToken{token, static_cast<float>(logits[token] - std::log(sum))};
  };
  const Logprobs logprobs = compute_logprobs(logits, 2, 3);
  EXPECT_EQ(logprobs, (Logprobs{expected(2), {expected(1), expected(3), expected(0)}}));
  EXPECT_NEAR(logprobs.chosen.score, -3 * log_two, 1e-4);
}

TEST(SamplingOptions, TakeWhatAModelFileRecommendsIfItMakesSense) {
  Metadata metadata;
  metadata.set_real("general.sampling.temp", 0.5);
  metadata.set_count("general.sampling.top_k", 20);
  metadata.set_real("general.sampling.top_p", 7);
  metadata.set_text("general.sampling.sequence", "top_k;Temp");
  const SamplingOptions options = recommended_sampling(metadata);
  EXPECT_EQ(options.temperature, 0.5F);
  EXPECT_EQ(options.top_k, 20);
  EXPECT_EQ(options.top_p, SamplingOptions().top_p);
  EXPECT_EQ(options.stages, stages_lettered("kt"));
}

}  // namespace
}  // namespace cairn
