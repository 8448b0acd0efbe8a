// The central test one level up: whatever the cache keeps, evicts, writes and reads back, and
// whoever runs beside a request or drafts for it, its answer has the bits of a cold run.

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <deque>
#include <random>

#include "cpu/cpu_backend.h"
#include "engine/scheduler.h"
#include "models/registry.h"
#include "prefix/disk/disk_tier.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

using enum CacheType;

constexpr std::size_t kWorkloadContext = 640;

struct Setting {
  std::string name;
  std::string architecture;
  CacheSettings cache;
};

std::filesystem::path write_narrow_model(const std::string& architecture,
                                         const TemporaryFolder& folder) {
  ModelRecipe recipe = tiny_recipe(architecture);
  recipe.layers = 2;
  recipe.width = recipe.ffn_width = 32;
  recipe.heads = 2;
  recipe.kv_heads = 1;
  recipe.head_size = 64;
  recipe.delta_value_heads = 2;
  write_generated_model(recipe, folder / "model.gguf");
  return folder / "model.gguf";
}

// Drafts the target's greedy tokens, with a wrong one now and then.
class NoisyOracle final : public Drafter {
 public:
  NoisyOracle(Backend& target, PagePool& pool) : target_(&target), pool_(pool.layout()) {}

  std::string_view name() const override { return "oracle"; }
  std::size_t most_tokens() const override { return 6; }
  bool is_free() const override { return false; }
  void propose(std::span<Proposal> proposals) override {
    for (Proposal& proposal : proposals) {
      SequenceState fork = *proposal.subject.state;
      for (Token last = proposal.subject.tokens.back(); proposal.tokens.size() < proposal.most;) {
        Step step(pool_);
        step.add(fork, {&last, 1}, Logits::kLast);
        const auto logits = target_->run(std::move(step))[0];
        const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
        last = proposal.tokens.emplace_back(random_() % 5 == 0 ? 7 : best);
      }
    }
  }

 private:
  Backend* target_;
  PagePool pool_;
  std::mt19937 random_{9};
};

class RandomWorkload : public testing::TestWithParam<Setting> {
 protected:
  struct Sent {
    Request request;
    Generation generation;
  };

  std::size_t below(std::size_t limit) { return random() % limit; }

  // It repeats, extends or leaves an earlier conversation.
  Request random_request() {
    Request request;
    request.prompt = histories[below(histories.size())];
    if (below(2) == 0 || request.prompt.size() > kWorkloadContext - 200) {
      request.prompt.resize(below(std::min(request.prompt.size(), kWorkloadContext - 200) + 1));
    }
    const std::size_t added = below(4) * 50 + (request.prompt.empty() ? 1 : 0);
    std::generate_n(std::back_inserter(request.prompt), added, [&] { return below(256); });
    const std::size_t length = request.prompt.size();
    request.cache.hints = {
        below(length), {below(length)}, length - below(std::min<std::size_t>(length, 9))};
    request.sampling.seed = 1;
    request.sampling.temperature = length % 2 == 0 ? 0 : request.sampling.temperature;
    request.sampling.ignore_eos = true;
    request.max_tokens = 1 + below(20);
    request.top_logprobs = 2;
    if (below(3) == 0) {
      request.readout = {{3, 70, 255}, below(2) == 0};
      request.cache.trunk = below(length + 1);
    }
    return request;
  }

  Generation submit(Scheduler& scheduler, const Request& request) const {
    const auto channel = std::make_shared<AnswerChannel>();
    std::list<Job> job;
    job.emplace_back(request, tokenizer, kWorkloadContext, channel);
    scheduler.enqueue(job);
    return Generation(channel);
  }

  static void drain(Scheduler& scheduler) {
    while (!scheduler.is_idle()) {
      scheduler.step();
    }
  }

  void run_a_burst(Scheduler& scheduler) {
    std::deque<Sent> sent;
    for (std::size_t count = 1 + below(6); count > 0; --count) {
      const Request request = random_request();
      sent.push_back({request, submit(scheduler, request)});
      histories.push_back(request.prompt);
      for (std::size_t steps = below(3); steps > 0; --steps) {
        scheduler.step();
      }
    }
    if (below(3) == 0) {
      sent.pop_front();
    }
    drain(scheduler);
    for (auto& [request, generation] : sent) {
      const Answer answer = generation.finish();
      from_disk += answer.timings.cache.source == CacheSource::kDisk ? 1 : 0;
      Scheduler alone(*backend, {.context = kWorkloadContext, .cache = GetParam().cache});
      request.cache = {.enabled = false};
      if (request.readout) {
        request.readout->full_vocabulary = true;
      }
      Generation cold = submit(alone, request);
      drain(alone);
      const Answer expected = cold.finish();
      ASSERT_TRUE(!expected.logprobs.empty() || expected.scores);
      ASSERT_EQ(answer.logprobs, expected.logprobs);
      ASSERT_EQ(answer.scores.value_or(Scores()).logits, expected.scores.value_or(Scores()).logits);
      request.prompt.insert(request.prompt.end(), answer.tokens.begin(), answer.tokens.end());
      histories.push_back(request.prompt);
    }
  }

  TemporaryFolder folder;
  ModelFile file{write_narrow_model(GetParam().architecture, folder)};
  Program program = load_program(file);
  Tokenizer tokenizer{file.metadata()};
  std::unique_ptr<Backend> backend = make_cpu_backend(program, {1, ""});
  std::mt19937 random{5};
  std::vector<std::vector<Token>> histories = {{}};
  std::size_t from_disk = 0;
};

TEST_P(RandomWorkload, KeepsItsBitsThroughEvictionParkingTheDiskAndRestarts) {
  spdlog::set_level(spdlog::level::warn);
  EngineStatus total;
  for (const std::size_t contexts : {1, 2, 4}) {
    EngineOptions options = {
        .context = kWorkloadContext, .step_rows = 90, .cache = GetParam().cache};
    options.prefix.checkpoint_tokens = 192;
    if (contexts != 2) {
      options.drafting.drafters = {[](Backend& target, PagePool& pool) {
        return std::make_unique<NoisyOracle>(target, pool);
      }};
      options.drafting.profit.enabled = false;
    }
    options.cache_bytes = contexts * options.bytes_needed(program.state);
    Scheduler scheduler(
        *backend, options,
        std::make_unique<DiskTier>(DiskOptions{folder / "cache", 64 * kMiB}, std::string(32, 'k'),
                                   options.layout(program.state)));
    for (int burst = 0; burst < 12; ++burst) {
      ASSERT_NO_FATAL_FAILURE(run_a_burst(scheduler)) << contexts << " contexts, burst " << burst;
    }
    const EngineStatus status = scheduler.status();
    EXPECT_EQ(status.store->rejections, 0);
    total.prefix.evictions += status.prefix.evictions;
    total.prefix.hits += status.prefix.hits;
    total.drafted_tokens += status.drafted_tokens;
    total.accepted_tokens += status.accepted_tokens;
  }
  EXPECT_GT(total.accepted_tokens, 50);
  EXPECT_GT(total.drafted_tokens, total.accepted_tokens + 50);
  EXPECT_GT(total.prefix.evictions, 50);
  EXPECT_GT(total.prefix.hits, 50);
  EXPECT_GT(from_disk, 5);
}

INSTANTIATE_TEST_SUITE_P(
    Caches, RandomWorkload,
    testing::Values(Setting{"dense_f16", "llama", {}},
                    Setting{"dense_q8_0_with_a_tail", "llama", {{{kQ80, kQ80}}, 70}},
                    Setting{"dense_kvarn4", "llama", {{{kKvarn4, kKvarn4}}}},
                    Setting{"hybrid_f16", "qwen35", {}},
                    Setting{"hybrid_kvarn4", "qwen35", {{{kKvarn4, kKvarn4}}}}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace cairn
