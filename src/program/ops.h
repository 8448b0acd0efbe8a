#pragma once

#include <cstddef>
#include <optional>
#include <variant>
#include <vector>

#include "kv/cache_layout.h"
#include "weights/tensor.h"

namespace cairn {

// Names a matrix of activations: one row a token, Program::widths[index] floats a row.
struct Value {
  std::size_t index = 0;
};

// y = x / sqrt(mean(x²) + epsilon) * weight
struct Norm {
  std::vector<float> weight;
  float epsilon = 0;
};

// Rotates the first 2 * frequencies.size() channels of a head by position * frequency.
struct Rope {
  enum class Pairing {
    kAdjacent,  // Channel 2i with 2i + 1.
    kHalves,    // Channel i with i + frequencies.size().
  };
  Pairing pairing = Pairing::kHalves;
  std::vector<double> frequencies;
  double magnitude = 1;
};

namespace op {

// output = table[token]
struct Embed {
  const Tensor* table = nullptr;
  Value output;
};

struct RmsNorm {
  Value input;
  Norm norm;
  Value output;
};

// Several products with one input: output = weight · input + bias, or += when accumulating.
struct Linear {
  struct Projection {
    const Tensor* weight = nullptr;
    std::vector<float> bias;  // May be empty.
    Value output;
    bool accumulate = false;
  };
  Value input;
  std::vector<Projection> projections;
};

// output = silu(gate · input) * (up · input)
struct GatedLinear {
  Value input;
  const Tensor* gate = nullptr;
  const Tensor* up = nullptr;
  Value output;
};

// Causal grouped-query attention. Normalises and rotates queries and keys, appends keys and
// values to the cache, and attends. It may overwrite its inputs.
struct Attention {
  Value query;
  Value key;
  Value value;
  Value output;
  std::size_t heads = 0;
  KvShape kv;
  std::size_t kv_layer = 0;  // Into StateShape::kv_layers.
  std::optional<Norm> query_norm;
  std::optional<Norm> key_norm;
  std::size_t rope = 0;  // Into Program::ropes.
  float scale = 0;
  // Each query head is followed by a gate, whose sigmoid scales that head's output.
  bool gated = false;

  std::size_t query_stride() const { return gated ? 2 * kv.head_size : kv.head_size; }
};

// A gated delta net. `qkv` passes a causal depthwise convolution and SiLU, queries and keys are
// scaled to unit length, and each value head's state S advances token by token:
//
//   S = S * exp(decay_rate * softplus(alpha + alpha_bias))
//   S = S + k ⊗ (v - Sᵀk) * sigmoid(beta)
//   output = norm(Sᵀq / sqrt(head_size)) * silu(gate)
//
// Value head h uses key head h % key_heads. It may overwrite its inputs.
struct DeltaNet {
  Value qkv;
  Value gate;
  Value alpha;
  Value beta;
  Value output;
  std::size_t key_heads = 0;
  std::size_t value_heads = 0;
  std::size_t head_size = 0;
  std::size_t taps = 0;
  std::vector<float> convolution;  // [tap][channel], the oldest token first.
  std::vector<float> decay_rate;
  std::vector<float> alpha_bias;
  Norm norm;
  // Into StateShape::recurrent_floats: the heads' states, then the last taps - 1 rows of `qkv`.
  std::size_t recurrent_layer = 0;

  std::size_t channels() const { return (2 * key_heads + value_heads) * head_size; }
  std::size_t state_floats() const { return value_heads * head_size * head_size; }
  std::size_t history_floats() const { return (taps - 1) * channels(); }
};

// Keeps only the rows that need logits, in these values and for all later ops.
struct KeepOutputs {
  std::vector<Value> values;
};

}  // namespace op

using Op = std::variant<op::Embed, op::RmsNorm, op::Linear, op::GatedLinear, op::Attention,
                        op::DeltaNet, op::KeepOutputs>;

}  // namespace cairn
