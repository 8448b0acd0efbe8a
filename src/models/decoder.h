#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "models/model_reader.h"
#include "models/registry.h"
#include "program/program.h"

namespace cairn {

struct AttentionStyle {
  Rope::Pairing pairing = Rope::Pairing::kHalves;
  bool head_norms = false;  // On queries and keys.
  bool gated = false;
};

// Records a pre-norm decoder from shared blocks. An architecture adds each layer's blocks in order.
// Every block reads the residual stream through a norm and adds its result to it.
class Decoder {
 public:
  // Records the embedding.
  Decoder(ModelReader& reader, const RopeOverrides& rope);

  std::size_t layers() const { return program_.layers; }
  bool has(std::size_t layer, std::string_view tensor) const;

  void add_attention(std::size_t layer, const AttentionStyle& style);
  void add_delta_net(std::size_t layer);
  void add_feed_forward(std::size_t layer, std::string_view norm = "ffn_norm");

  // Records the final norm and the logits.
  Program finish() &&;

 private:
  // Layers reuse the value of each role and width.
  Value value(const std::string& role, std::size_t width);
  Norm read_norm(const std::string& name, std::size_t size);
  Value add_norm(const std::string& name);
  op::Linear::Projection read_projection(const std::string& name, Value input, Value output);
  void add_to_residual(const std::string& name, Value input);
  void add_mixer_output(std::size_t layer, std::string_view name, Value mixed);

  ModelReader* reader_;
  RopeOverrides rope_;
  Program program_;
  std::map<std::pair<std::string, std::size_t>, Value> values_;
  Value residual_;
};

}  // namespace cairn
