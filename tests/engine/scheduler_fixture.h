#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "engine/scheduler.h"
#include "support/generated_vocabulary.h"

namespace cairn {

inline constexpr std::size_t kVocabulary = 300;
inline constexpr std::size_t kContext = 4096;
inline constexpr Token kFailsTheStep = '!';
inline constexpr Token kYieldsNan = '?';

using Rows = std::vector<std::size_t>;

// Each letter stands for a hundred tokens.
inline std::string text(std::string_view letters) {
  std::string tokens;
  for (const char letter : letters) {
    tokens.append(100, letter);
  }
  return tokens;
}

// Its choice is always the letter after the last token.
class AlphabetBackend : public Backend {
 public:
  using Backend::Backend;
  std::string description() const override { return "alphabet"; }

  std::vector<Rows> steps;

 private:
  std::span<const float> execute(const Step& step) override {
    if (std::ranges::count(step.tokens(), kFailsTheStep) > 0) {
      fail(ErrorCode::kOutOfMemory, "on cue");
    }
    Rows& rows = steps.emplace_back();
    for (const Step::Span& span : step.spans()) {
      rows.push_back(span.rows);
    }
    logits_.clear();
    for (const std::size_t row : step.output_rows()) {
      const Token token = step.tokens()[row];
      logits_.resize(logits_.size() + kVocabulary, token == kYieldsNan ? NAN : 0);
      logits_[logits_.size() - kVocabulary + 'a' + (token + 1 + 26 * 4 - 'a') % 26] = 100;
    }
    return logits_;
  }

  std::vector<float> logits_;
};

inline Program paged_program() {
  Program program;
  program.vocabulary_size = kVocabulary;
  program.state.kv_layers = {{1, 16}};
  return program;
}

inline Tokenizer generated_tokenizer() {
  Metadata metadata;
  add_generated_vocabulary(metadata, kVocabulary);
  return Tokenizer(metadata);
}

class SchedulerTest : public testing::Test {
 protected:
  void start(const EngineOptions& options, std::unique_ptr<StateStore> store = nullptr) {
    scheduler.emplace(backend, options, std::move(store));
  }

  Generation submit(const std::string& prompt, std::size_t max_tokens, CacheRequest cache = {}) {
    Request request;
    request.cache = std::move(cache);
    request.prompt.assign(prompt.begin(), prompt.end());
    request.max_tokens = max_tokens;
    return submit(std::move(request));
  }

  Generation submit(Request request) {
    const auto channel = std::make_shared<AnswerChannel>();
    std::list<Job> job;
    job.emplace_back(std::move(request), tokenizer, kContext, channel);
    scheduler->enqueue(job);
    return Generation(channel);
  }

  void run_until_idle() {
    while (!scheduler->is_idle()) {
      scheduler->step();
    }
  }

  Program program = paged_program();
  Tokenizer tokenizer = generated_tokenizer();
  AlphabetBackend backend{program};
  std::optional<Scheduler> scheduler;
};

}  // namespace cairn
