#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "models/model_reader.h"
#include "models/registry.h"
#include "program/program.h"

namespace cairn {

// "blk.LAYER.NAME"
std::string in_layer(std::size_t layer, std::string_view name);
// Whether the file has that layer, in any architecture.
bool has_layer(const ModelReader& reader, std::size_t layer);

// Two projections of one input. A file may have them as one matrix, the first's rows first.
struct ProjectionPair {
  std::string joined;
  std::string first;
  std::string second;
  Value first_output;
  Value second_output;
};

// Appends ops to a program, with weights from a reader; both must outlive it. Norms and projections
// are named without their ".weight". The blocks in mixers.h and feed_forward.h are built on it:
// each reads the residual stream through a norm and adds its result to it.
class Recorder {
 public:
  // Its values are its own, and its residual stream is as wide as the reader's embedding.
  Recorder(Program& program, ModelReader& reader, const RopeOverrides& rope = {});

  Program& program() const { return *program_; }
  ModelReader& reader() const { return *reader_; }
  bool has(std::size_t layer, std::string_view tensor) const;

  // Layers reuse the value of each role and width.
  Value value(const std::string& role, std::size_t width);
  Value residual() const { return residual_; }
  std::size_t width(Value value) const { return program_->widths[value.index]; }
  std::size_t width() const { return width(residual_); }

  Norm read_norm(const std::string& name, std::size_t size);
  Norm weightless_norm(std::size_t size) const;
  op::Linear::Projection read_projection(const std::string& name, Value input, Value output);
  // An index into Program::ropes. Full layers share one, and window layers another.
  std::size_t rope(Rope::Pairing pairing, std::size_t head_size, bool for_window = false);
  // The positions that the RoPE of full layers can tell apart, or 0 before there is one.
  std::size_t context() const { return context_; }

  void add(Op op) { program_->ops.push_back(std::move(op)); }
  // Of the residual stream.
  Value add_norm(const std::string& name);
  Value add_norm(const std::string& name, Value input, Value output);
  Value add_linear(const std::string& name, Value input, Value output);
  void add_pairs(Value input, std::initializer_list<ProjectionPair> pairs);
  // residual += projection of `input`
  void add_to_residual(const std::string& name, Value input);
  // residual = (residual + norm of `result`) * scale. It overwrites `result`.
  void add_normed_to_residual(const std::string& norm, Value result, float scale = 1);
  // Caps `logits` if the model's settings ask for it.
  void add_soft_cap(Value logits);

 private:
  Program* program_;
  ModelReader* reader_;
  RopeOverrides overrides_;
  std::map<std::pair<std::string, std::size_t>, Value> values_;
  std::map<bool, std::size_t> ropes_;
  std::size_t context_ = 0;
  Value residual_;
};

}  // namespace cairn
