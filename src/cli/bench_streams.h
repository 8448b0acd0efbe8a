#pragma once

#include <vector>

#include "cli/bench_report.h"
#include "cli/loaded_model.h"

namespace cairn {

// Times requests that generate at once, each after a prompt of its own that is read beforehand.
class StreamRunner {
 public:
  // Reads the prompts of `test`. Throws kOutOfMemory or kInvalidArgument if the engine cannot run
  // all its streams together.
  StreamRunner(LoadedModel& model, const BenchResult& test);

  // Adds a sample: all the streams' tokens, over the time from their submission to the last one.
  void repeat(BenchResult& test);

 private:
  std::vector<Timings> run(std::size_t tokens);

  Engine* engine_;
  std::vector<Request> requests_;
};

}  // namespace cairn
