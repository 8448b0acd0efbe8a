#include "models/feed_forward.h"

#include <cmath>
#include <string>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

Value add_gated_linear(Recorder& recorder, std::size_t layer, std::string_view suffix, Value input,
                       std::size_t width, Activation activation) {
  const auto matrix = [&](std::string_view name) {
    return &recorder.reader().matrix(fmt::format("{}{}.weight", in_layer(layer, name), suffix),
                                     recorder.width(input), width);
  };
  const Value hidden = recorder.value("hidden", width);
  recorder.add(op::GatedLinear{input, matrix("ffn_gate"), matrix("ffn_up"), hidden, activation});
  return hidden;
}

// Older files do not state the widths of experts.
std::size_t hidden_width(ModelReader& reader, std::string_view key, const std::string& down) {
  const std::size_t stated = reader.count(key);
  return stated > 0 ? stated : reader.tensor(down).columns();
}

// All but its input and output.
op::Experts read_experts(Recorder& recorder, std::size_t layer) {
  ModelReader& reader = recorder.reader();
  const std::size_t count = reader.size("expert_count");
  op::Experts experts;
  experts.scores = recorder.value("scores", count);
  experts.used = reader.size("expert_used_count");
  if (experts.used > count) {
    reader.reject(fmt::format("each token is to use {} of its {} experts", experts.used, count));
  }
  const std::string down = in_layer(layer, "ffn_down_exps.weight");
  const std::size_t hidden = hidden_width(reader, "expert_feed_forward_length", down);
  const auto stack = [&](const char* name, std::size_t rows) {
    return &reader.matrices(in_layer(layer, name), recorder.width(), rows, count);
  };
  if (recorder.has(layer, "ffn_gate_up_exps.weight")) {
    experts.gate = stack("ffn_gate_up_exps.weight", 2 * hidden);
  } else {
    experts.gate = stack("ffn_gate_exps.weight", hidden);
    experts.up = stack("ffn_up_exps.weight", hidden);
  }
  experts.down = &reader.matrices(down, hidden, recorder.width(), count);
  experts.scales = reader.optional_vector(in_layer(layer, "ffn_down_exps.scale"), count);
  return experts;
}

void add_shared_expert(Recorder& recorder, std::size_t layer, Value input) {
  const std::string down = in_layer(layer, "ffn_down_shexp");
  const std::size_t width =
      hidden_width(recorder.reader(), "expert_shared_feed_forward_length", down + ".weight");
  const Value gate = recorder.add_linear(in_layer(layer, "ffn_gate_inp_shexp"), input,
                                         recorder.value("shared gate", 1));
  const Value hidden = add_gated_linear(recorder, layer, "_shexp", input, width, Activation::kSilu);
  // One factor for the whole row may as well come before the last product.
  recorder.add(op::Gate{gate, Activation::kSigmoid, hidden});
  recorder.add_to_residual(down, hidden);
}

// Returns their normed result. The router sees the residual stream through a norm of its own.
Value add_gemma_experts(Recorder& recorder, std::size_t layer) {
  const std::size_t width = recorder.width();
  op::Experts experts = read_experts(recorder, layer);
  Norm router_norm = recorder.weightless_norm(0);
  router_norm.weight = recorder.reader().vector(in_layer(layer, "ffn_gate_inp.scale"), width);
  for (float& weight : router_norm.weight) {
    weight /= std::sqrt(static_cast<float>(width));
  }
  const Value routed = recorder.value("normed", width);
  recorder.add(op::RmsNorm{recorder.residual(), std::move(router_norm), routed});
  recorder.add_linear(in_layer(layer, "ffn_gate_inp"), routed, experts.scores);
  experts.input = recorder.add_norm(in_layer(layer, "pre_ffw_norm_2"));
  experts.activation = Activation::kGelu;
  experts.output = recorder.value("experts", width);
  recorder.add(experts);
  return recorder.add_norm(in_layer(layer, "post_ffw_norm_2"), experts.output, experts.output);
}

}  // namespace

Value add_hidden(Recorder& recorder, std::size_t layer, Value input, Activation activation) {
  const std::size_t width = recorder.reader().size_in_layer("feed_forward_length", layer);
  return add_gated_linear(recorder, layer, "", input, width, activation);
}

void add_feed_forward(Recorder& recorder, std::size_t layer, std::string_view norm) {
  const Value hidden = add_hidden(recorder, layer, recorder.add_norm(in_layer(layer, norm)));
  recorder.add_to_residual(in_layer(layer, "ffn_down"), hidden);
}

void add_experts(Recorder& recorder, std::size_t layer, std::string_view norm) {
  add_experts(recorder, layer, recorder.add_norm(in_layer(layer, norm)), /*accumulate=*/true);
}

void add_experts(Recorder& recorder, std::size_t layer, Value input, bool accumulate) {
  op::Experts experts = read_experts(recorder, layer);
  experts.input = input;
  experts.output = recorder.residual();
  experts.accumulate = accumulate;
  recorder.add_linear(in_layer(layer, "ffn_gate_inp"), experts.input, experts.scores);
  recorder.add(experts);
  if (recorder.has(layer, "ffn_down_shexp.weight")) {
    add_shared_expert(recorder, layer, experts.input);
  }
}

void add_gemma_feed_forward(Recorder& recorder, std::size_t layer, float scale) {
  const Value input = recorder.add_norm(in_layer(layer, "ffn_norm"));
  const Value hidden = add_hidden(recorder, layer, input, Activation::kGelu);
  const Value result = recorder.value("result", recorder.width());
  recorder.add_linear(in_layer(layer, "ffn_down"), hidden, result);
  if (recorder.has(layer, "ffn_gate_inp.weight")) {
    recorder.add_norm(in_layer(layer, "post_ffw_norm_1"), result, result);
    recorder.add(op::Add{add_gemma_experts(recorder, layer), result});
  }
  recorder.add_normed_to_residual(in_layer(layer, "post_ffw_norm"), result, scale);
}

}  // namespace cairn
