#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// A step's logits, in the order that they were asked for. Valid until the back end's next run.
// Those that Step::wanted_logits leaves out are unspecified.
class StepLogits {
 public:
  StepLogits(std::span<const float> all, std::size_t vocabulary_size)
      : all_(all), vocabulary_size_(vocabulary_size) {}

  std::size_t size() const { return all_.size() / vocabulary_size_; }
  std::span<const float> operator[](std::size_t output) const {
    return all_.subspan(output * vocabulary_size_, vocabulary_size_);
  }

 private:
  std::span<const float> all_;
  std::size_t vocabulary_size_;
};

// Runs a Program, which must outlive it. One thread at a time may call it.
class Backend {
 public:
  explicit Backend(const Program& program) : program_(&program) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  const Program& program() const { return *program_; }
  // For logs and benchmarks, such as "CPU (AVX2)".
  virtual std::string description() const = 0;

  // Runs the step and commits it. When this throws, no sequence has changed.
  StepLogits run(Step step);

 private:
  // Returns the output rows' logits. Recurrent state advances in place, so whatever can fail
  // must do so before the first op that keeps state.
  virtual std::span<const float> execute(const Step& step) = 0;

  const Program* program_;
};

}  // namespace cairn
