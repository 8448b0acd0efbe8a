#pragma once

#include <cstddef>
#include <string>

#include "models/recorder.h"

namespace cairn {

// A residual of several gated streams, also called hyper-connections. A block reads a mix of them,
// and leaves its result in Recorder::residual(), which is then spread over them.
class ResidualStreams {
 public:
  // `recorder` must outlive it.
  explicit ResidualStreams(Recorder& recorder);

  std::size_t count() const { return count_; }
  Value value() const { return value_; }
  // What read_for_block() leaves for add_block_result().
  Value gates() const { return gates_; }

  // Copies Recorder::residual() into one stream.
  void set_stream(std::size_t stream);
  Value add_norm(const std::string& name, Value input, Value output, float gain = 1);
  // Both take what the names of the mix's tensors start with, such as "output_hc".
  Value read(const std::string& name) { return add_mix(name, false); }
  Value read_for_block(const std::string& name) { return add_mix(name, true); }
  void add_block_result();

  void add_experts(std::size_t layer);

 private:
  Value add_mix(const std::string& name, bool sets_gates);

  Recorder* recorder_;
  std::size_t count_;
  Value value_;
  Value gates_;
};

}  // namespace cairn
