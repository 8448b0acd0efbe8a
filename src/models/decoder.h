#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "models/recorder.h"

namespace cairn {

// Records a whole model. An architecture adds the embedding and then the layers.
class Decoder : public Recorder {
 public:
  Decoder(Program& program, ModelReader& reader, const RopeOverrides& rope);

  std::size_t layers() const { return program().layers; }

  void add_embedding(float scale = 1);
  // Calls add_blocks(layer) for each layer.
  void add_layers(const std::function<void(std::size_t)>& add_blocks);
  // Declares a value from before the layers that they read, like the residual stream.
  void carry(Value value) { carried_.push_back(value); }

  // Names what the head reads, for an architecture that has no final norm.
  void end_with(Value state) { final_state_ = state; }

  // Records the final norm and the logits.
  void finish();

 private:
  void add_keep_outputs();

  std::vector<Value> carried_;
  std::optional<Value> final_state_;
};

}  // namespace cairn
