// The scheduler, step by step, on a back end that records its steps and fails on cue.

#include "engine/scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "support/generated_vocabulary.h"

namespace cairn {
namespace {

constexpr std::size_t kVocabulary = 300;
constexpr Token kFailsTheStep = '!';
constexpr Token kYieldsNan = '?';

using Rows = std::vector<std::size_t>;

// Its choice is always the letter after the last token.
class AlphabetBackend final : public Backend {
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

Program paged_program() {
  Program program;
  program.vocabulary_size = kVocabulary;
  program.state.kv_layers = {{1, 16}};
  return program;
}

Tokenizer generated_tokenizer() {
  Metadata metadata;
  add_generated_vocabulary(metadata, kVocabulary);
  return Tokenizer(metadata);
}

class SchedulerTest : public testing::Test {
 protected:
  void start(const EngineOptions& options) { scheduler.emplace(backend, options); }

  Generation submit(const std::string& prompt, std::size_t max_tokens) {
    Request request;
    request.prompt.assign(prompt.begin(), prompt.end());
    request.max_tokens = max_tokens;
    const auto channel = std::make_shared<AnswerChannel>();
    std::list<Job> job;
    job.emplace_back(std::move(request), tokenizer, 2 * kPageTokens, channel);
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

TEST_F(SchedulerTest, ALongPromptSharesEachStepWithTheStreams) {
  start({.step_rows = 8});
  Generation reader = submit(std::string(16, 'a'), 2);
  Generation writer = submit("k", 5);
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{7, 1}, {7, 1}, {2, 1}, {1, 1}, {1}}));
  EXPECT_EQ(reader.finish().text, "bc");
  EXPECT_EQ(writer.finish().text, "lmnop");
}

TEST_F(SchedulerTest, RequestsBeyondTheParallelLimitQueueInOrder) {
  start({.parallel = 2});
  const std::array all = {submit("aa", 1), submit("bbb", 2), submit("cccc", 1), submit("ddddd", 1)};
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{2, 3}, {1, 4}, {5}}));
}

TEST_F(SchedulerTest, ACancelledRequestTakesNoFurtherStep) {
  start({.parallel = 1});
  std::optional<Generation> running = submit("aa", 100);
  std::optional<Generation> queued = submit("bbb", 100);
  const Generation wanted = submit("cccc", 1);
  scheduler->step();
  running.reset();
  queued.reset();
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{2}, {4}}));
}

TEST_F(SchedulerTest, TheYoungestRequestIsParkedWhenTheCacheIsFull) {
  start({.context = 2 * kPageTokens,
         .cache_bytes = 2 * CacheLayout(program.state).page_bytes(PageKind::kRecord)});
  Generation older = submit(std::string(kPageTokens - 1, 'a'), 3);
  Generation younger = submit("k", 4);
  run_until_idle();
  EXPECT_EQ(backend.steps, (std::vector<Rows>{{kPageTokens - 1, 1}, {1, 1}, {1}, {3}, {1}}));
  EXPECT_EQ(older.finish().text, "bcd");
  EXPECT_EQ(younger.finish().text, "lmno");
}

TEST_F(SchedulerTest, AFaultFailsOnlyItsOwnRequest) {
  start({});
  Generation first = submit("a", 3);
  Generation failed_step = submit({kFailsTheStep}, 3);
  Generation second = submit("k", 3);
  scheduler->step();
  Generation failed_sampling = submit({kYieldsNan}, 3);
  Generation third = submit("t", 3);
  run_until_idle();
  EXPECT_THROW(failed_step.finish(), Error);
  EXPECT_THROW(failed_sampling.finish(), Error);
  EXPECT_EQ(first.finish().text, "bcd");
  EXPECT_EQ(second.finish().text, "lmn");
  EXPECT_EQ(third.finish().text, "uvw");
}

}  // namespace
}  // namespace cairn
