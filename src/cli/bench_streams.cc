#include "cli/bench_streams.h"

#include <chrono>
#include <random>
#include <string>

namespace cairn {
namespace {

[[noreturn]] void fail_to_fit(const BenchResult& test) {
  fail(ErrorCode::kOutOfMemory,
       "{} streams at depth {} do not fit in the cache; raise --memory-budget", test.streams,
       test.depth);
}

}  // namespace

StreamRunner::StreamRunner(LoadedModel& model, const BenchResult& test)
    : engine_(&model.engine), requests_(test.streams) {
  const EngineOptions& options = model.engine_options;
  if (test.streams > options.step_rows) {
    fail(ErrorCode::kInvalidArgument, "{} streams need a step of as many rows; raise -ub",
         test.streams);
  }
  // Otherwise some would queue, and the figure would be that of fewer streams.
  const std::size_t tokens = test.depth + test.generated;
  if (test.streams * model.cache_layout().peak_bytes(tokens, options.step_rows) >
      options.cache_bytes) {
    fail_to_fit(test);
  }
  std::mt19937 random(1);
  for (std::size_t stream = 0; stream < test.streams; ++stream) {
    Request& request = requests_[stream];
    while (request.prompt.size() <= test.depth) {
      request.prompt.push_back(static_cast<Token>(random() % model.program.vocabulary_size));
    }
    request.sampling.ignore_eos = true;
    request.sampling.seed = 1;
    request.cache = {.enabled = test.depth > 0, .salt = fmt::format("stream {}", stream)};
  }
  run(1);
}

void StreamRunner::repeat(BenchResult& test) {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<Timings> streams = run(test.generated);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::size_t tokens = 0;
  for (const Timings& timings : streams) {
    // With one token of its prompt left to read, each token of a stream costs one row.
    if (timings.computed_prompt_tokens() != 1) {
      fail_to_fit(test);
    }
    tokens += timings.generated_tokens;
  }
  test.tokens_per_second.push_back(static_cast<double>(tokens) / time.count());
  test.cached_tokens = streams.front().prompt_tokens + streams.front().decode_steps();
  test.resident_bytes = streams.front().cache_bytes;
}

std::vector<Timings> StreamRunner::run(std::size_t tokens) {
  std::vector<Generation> generations;
  generations.reserve(requests_.size());
  for (Request request : requests_) {
    request.max_tokens = tokens;
    generations.push_back(engine_->submit(std::move(request)));
  }
  std::vector<Timings> timings;
  timings.reserve(generations.size());
  for (Generation& generation : generations) {
    timings.push_back(generation.finish().timings);
  }
  return timings;
}

}  // namespace cairn
