#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// A step's logits, in the order that they were asked for. Valid until the back end's next run.
// Those that Step::wanted_logits leaves out are unspecified.
class StepLogits {
 public:
  StepLogits(std::span<const float> all, std::size_t width, std::span<const float> features = {})
      : all_(all), width_(width), features_(features) {}

  std::size_t size() const { return all_.size() / width_; }
  std::span<const float> operator[](std::size_t output) const {
    return all_.subspan(output * width_, width_);
  }
  // Program::features.
  std::span<const float> features(std::size_t output) const {
    const std::size_t width = features_.size() / size();
    return features_.subspan(output * width, width);
  }

 private:
  std::span<const float> all_;
  std::size_t width_;
  std::span<const float> features_;
};

// Runs a Program, which must outlive it. One thread at a time may call it and its sides.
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
  // The same in two halves, between which the caller may Step::accept drafts and run nothing else.
  StepLogits verify(const Step& step);
  void settle(Step step);

  // For each of Program::sides.
  Backend& side(std::size_t index) const { return *sides_.at(index); }

 protected:
  void add_side(std::unique_ptr<Backend> side) { sides_.push_back(std::move(side)); }

 private:
  // Returns the output rows' logits. Recurrent state advances in place, so whatever can fail
  // must do so before the first op that keeps state.
  virtual std::span<const float> execute(const Step& step) = 0;
  // Those rows' Program::features.
  virtual std::span<const float> features() const { return {}; }
  // Advances each Span::replay() from what execute() logged of its drafts. It cannot fail.
  virtual void replay(const Step& /*step*/) {}

  const Program* program_;
  std::vector<std::unique_ptr<Backend>> sides_;
};

}  // namespace cairn
