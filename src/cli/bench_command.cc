#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "base/ascii.h"
#include "cli/bench_report.h"
#include "cli/bench_streams.h"
#include "cli/commands.h"
#include "cli/loaded_model.h"
#include "kv/step.h"

namespace cairn {
namespace {

constexpr std::size_t kMostTokens = std::size_t{1} << 24;
constexpr std::size_t kMostStreams = 256;
constexpr std::size_t kWarmUpTokens = 16;

struct BenchPlan {
  std::vector<std::size_t> prompts;
  std::vector<std::size_t> generations;
  std::vector<std::size_t> depths;
  std::vector<std::size_t> streams;
  std::size_t repetitions = 5;
  BenchFormat format = BenchFormat::kMarkdown;
  bool kv_memory = false;
};

Flags::Setter append_counts(std::vector<std::size_t>& counts, std::size_t least = 0,
                            std::size_t most = kMostTokens) {
  return [&counts, least, most](const std::string& value) {
    for (const std::string& part : split_list(value)) {
      counts.push_back(parse_number<std::size_t>(part, least, most));
    }
  };
}

BenchFormat parse_format(const std::string& value) {
  const std::string name = lower_case(value);
  if (name != "md" && name != "json" && name != "jsonl") {
    fail(ErrorCode::kInvalidArgument, "expected md, json or jsonl, got '{}'", value);
  }
  return name == "md" ? BenchFormat::kMarkdown
                      : (name == "json" ? BenchFormat::kJson : BenchFormat::kJsonLines);
}

// Times the requests that `serve` would run, sampling included, after one shared prefix.
class Runner {
 public:
  Runner(LoadedModel& model, std::size_t depth) : model_(&model) {
    append_random(prefix_, depth);
    run(kWarmUpTokens, 1);
  }

  void repeat(BenchResult& test) {
    const Timings timings = run(std::max<std::size_t>(test.prompt, 1), test.generated);
    test.tokens_per_second.push_back(test.prompt > 0 ? timings.prompt_per_second()
                                                     : timings.generated_per_second());
    test.cached_tokens = timings.prompt_tokens + timings.decode_steps();
    test.resident_bytes = timings.cache_bytes;
  }

 private:
  void append_random(std::vector<Token>& tokens, std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) {
      tokens.push_back(static_cast<Token>(random_() % model_->program.vocabulary_size));
    }
  }

  Timings run(std::size_t prompt_tokens, std::size_t decode_steps) {
    Request request;
    request.prompt = prefix_;
    append_random(request.prompt, prompt_tokens);
    request.max_tokens = decode_steps + 1;
    request.sampling.ignore_eos = true;
    request.sampling.seed = 1;
    request.cache = {.enabled = !prefix_.empty(), .hints = {.boundary = prefix_.size()}};
    const Timings timings = model_->engine.submit(std::move(request)).finish().timings;
    if (std::exchange(warm_, true) && timings.cached_tokens < prefix_.size()) {
      fail(ErrorCode::kOutOfMemory, "the state at depth {} did not fit; raise --memory-budget",
           prefix_.size());
    }
    return timings;
  }

  LoadedModel* model_;
  std::mt19937 random_{1};
  std::vector<Token> prefix_;
  bool warm_ = false;
};

// The engine's pool also holds the state that tests start from. So a test's steps take their pages
// again, from a pool of their own and with nothing computed.
std::size_t measure_peak(const LoadedModel& model, const BenchResult& test) {
  PagePool pool(model.cache_layout());
  SequenceState state;
  const auto grow_to = [&](std::size_t length, std::size_t step_rows) {
    while (state.length() < length) {
      Step step(pool);
      step.add(state, std::vector<Token>(std::min(step_rows, length - state.length())),
               Logits::kNone);
      step.commit();
    }
  };
  grow_to(test.depth, model.engine_options.step_rows);
  grow_to(test.depth + test.prompt, model.engine_options.step_rows);
  grow_to(test.cached_tokens, 1);
  ensure(state.bytes() == test.resident_bytes, "the same steps take the same pages");
  return pool.most_used_bytes();
}

std::vector<BenchResult> measure(LoadedModel& model, const BenchPlan& plan) {
  std::vector<BenchResult> results;
  const auto add = [&](auto&& runner, BenchResult result) {
    while (result.tokens_per_second.size() < plan.repetitions) {
      runner.repeat(result);
    }
    if (plan.kv_memory) {
      result.peak_bytes = measure_peak(model, result);
    }
    results.push_back(std::move(result));
  };
  for (const std::size_t depth : plan.depths) {
    Runner runner(model, depth);
    for (const std::size_t tokens : plan.prompts) {
      add(runner, {tokens, 0, depth, {}});
    }
    for (const std::size_t tokens : plan.generations) {
      BenchResult test{0, tokens, depth, {}};
      if (plan.streams.empty()) {
        add(runner, test);
      }
      for (const std::size_t streams : plan.streams) {
        test.streams = streams;
        add(StreamRunner(model, test), test);
      }
    }
  }
  return results;
}

// Fills in the defaults, drops the tests of 0 tokens, and returns the context that the rest need.
std::size_t complete(BenchPlan& plan) {
  const auto most_or = [](std::vector<std::size_t>& counts, std::size_t fallback) {
    if (counts.empty()) {
      counts.push_back(fallback);
    }
    return std::ranges::max(counts);
  };
  const std::size_t longest = std::max(most_or(plan.prompts, 512), most_or(plan.generations, 128));
  if (longest == 0) {
    fail(ErrorCode::kInvalidArgument, "there is nothing to time; give -p or -n a number above 0");
  }
  std::erase(plan.prompts, 0);
  std::erase(plan.generations, 0);
  return most_or(plan.depths, 0) + std::max(longest, kWarmUpTokens) + 2;
}

}  // namespace

void run_bench(Arguments arguments) {
  ModelOptions options;
  BenchPlan plan;
  Flags flags(
      "bench", "Measure how fast a model reads prompts and generates tokens.",
      {"cairn bench -m model.gguf", "cairn bench -m model.gguf -p 0 -n 32 -d 0,8192 -o json",
       "cairn bench -m model.gguf -p 0 -n 64 -d 256 --streams 1,8",
       "cairn bench -m model.gguf -d 8192 -ctk kvarn4 -ctv kvarn4 --kv-memory"});
  flags.group("Tests");
  flags.add({"-p,--n-prompt", "Prompt lengths to time (default: 512)"}, "N,...",
            append_counts(plan.prompts));
  flags.add({"-n,--n-gen", "Numbers of tokens to generate (default: 128)"}, "N,...",
            append_counts(plan.generations));
  flags.add({"-d,--n-depth", "Tokens in the cache beforehand (default: 0)"}, "N,...",
            append_counts(plan.depths));
  flags.add({"--streams", "Generate in this many requests at once, and give their total speed"},
            "N,...", append_counts(plan.streams, 1, kMostStreams));
  flags.add({"-r,--repetitions", "Runs of each test (default: 5)"}, "N", plan.repetitions, 1,
            10000);
  flags.add({"-o,--output", "md, json or jsonl (default: md)"}, "FORMAT",
            [&](const std::string& value) { plan.format = parse_format(value); });
  flags.add_switch({"--kv-memory", "Also report the cache's bytes by component, and its peak"},
                   plan.kv_memory);
  add_model_flags(flags, options);
  if (!flags.parse(arguments)) {
    return;
  }
  options.context = std::max(options.context, complete(plan));
  for (const std::size_t streams : plan.streams) {
    options.parallel = std::max(options.parallel, streams);
  }
  options.fit = false;
  options.prefix.pays_rent = false;  // Every test needs the state at its depth.
  LoadedModel model(options);
  fmt::print("{}", format_bench(model, options, measure(model, plan), plan.format));
}

}  // namespace cairn
