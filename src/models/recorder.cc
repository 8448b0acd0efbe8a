#include "models/recorder.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "models/rope.h"

namespace cairn {

std::string in_layer(std::size_t layer, std::string_view name) {
  return fmt::format("blk.{}.{}", layer, name);
}

bool has_layer(const ModelReader& reader, std::size_t layer) {
  return reader.has(in_layer(layer, "attn_norm.weight")) ||
         reader.has(in_layer(layer, "hc_attn_norm.weight"));
}

Recorder::Recorder(Program& program, ModelReader& reader, const RopeOverrides& rope)
    : program_(&program),
      reader_(&reader),
      overrides_(rope),
      residual_(value("residual", reader.size("embedding_length"))) {}

bool Recorder::has(std::size_t layer, std::string_view tensor) const {
  return reader_->has(in_layer(layer, tensor));
}

Value Recorder::value(const std::string& role, std::size_t width) {
  const auto [entry, added] = values_.try_emplace({role, width}, Value{program_->widths.size()});
  if (added) {
    program_->widths.push_back(width);
  }
  return entry->second;
}

Norm Recorder::read_norm(const std::string& name, std::size_t size) {
  Norm norm = weightless_norm(0);
  norm.weight = reader_->vector(name + ".weight", size);
  // A download that reserves its space first and then stops leaves a file of the right size.
  if (std::ranges::all_of(norm.weight, [](float value) { return value == 0; })) {
    reader_->reject(
        fmt::format("tensor {}.weight is all zeros, as after an unfinished download", name));
  }
  return norm;
}

Norm Recorder::weightless_norm(std::size_t size) const {
  return {std::vector<float>(size, 1),
          static_cast<float>(reader_->positive("attention.layer_norm_rms_epsilon"))};
}

op::Linear::Projection Recorder::read_projection(const std::string& name, Value input,
                                                 Value output) {
  return {&reader_->matrix(name + ".weight", width(input), width(output)),
          reader_->optional_vector(name + ".bias", width(output)), output};
}

std::size_t Recorder::rope(Rope::Pairing pairing, std::size_t head_size, bool for_window) {
  const auto [entry, added] = ropes_.try_emplace(for_window, program_->ropes.size());
  if (added && for_window) {
    program_->ropes.push_back(read_window_rope(*reader_, pairing, head_size));
  } else if (added) {
    RopeSettings settings = read_rope(*reader_, pairing, head_size, overrides_);
    program_->ropes.push_back(std::move(settings.rope));
    context_ = settings.context;
  }
  // Layers may differ in their number of heads, and so in a head's size.
  check_rope_fits(*reader_, 2 * program_->ropes[entry->second].frequencies.size(), head_size);
  return entry->second;
}

Value Recorder::add_norm(const std::string& name) {
  return add_norm(name, residual_, value("normed", width()));
}

Value Recorder::add_norm(const std::string& name, Value input, Value output) {
  add(op::RmsNorm{input, read_norm(name, width(input)), output});
  return output;
}

Value Recorder::add_linear(const std::string& name, Value input, Value output) {
  add(op::Linear{input, {read_projection(name, input, output)}});
  return output;
}

void Recorder::add_pairs(Value input, std::initializer_list<ProjectionPair> pairs) {
  op::Linear linear{input, {}};
  std::vector<op::Copy> copies;
  for (const ProjectionPair& pair : pairs) {
    if (!reader_->has(pair.joined + ".weight")) {
      linear.projections.push_back(read_projection(pair.first, input, pair.first_output));
      linear.projections.push_back(read_projection(pair.second, input, pair.second_output));
      continue;
    }
    const std::size_t split = width(pair.first_output);
    const std::size_t rest = width(pair.second_output);
    const Value both = value(fmt::format("pair {}", copies.size()), split + rest);
    linear.projections.push_back(read_projection(pair.joined, input, both));
    copies.push_back({both, 0, pair.first_output, 0, split});
    copies.push_back({both, split, pair.second_output, 0, rest});
  }
  add(std::move(linear));
  for (const op::Copy& copy : copies) {
    add(copy);
  }
}

void Recorder::add_to_residual(const std::string& name, Value input) {
  op::Linear::Projection projection = read_projection(name, input, residual_);
  projection.accumulate = true;
  add(op::Linear{input, {std::move(projection)}});
}

void Recorder::add_normed_to_residual(const std::string& norm, Value result, float scale) {
  add(op::Add{add_norm(norm, result, result), residual_, scale});
}

void Recorder::add_soft_cap(Value logits) {
  if (const double limit = reader_->positive("final_logit_softcapping", 0); limit > 0) {
    add(op::SoftCap{logits, static_cast<float>(limit)});
  }
}

}  // namespace cairn
