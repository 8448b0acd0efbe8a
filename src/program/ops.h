#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/token.h"
#include "kv/cache_layout.h"
#include "program/stream_ops.h"
#include "program/value.h"
#include "weights/tensor.h"

namespace cairn {

namespace op {

// output = table[token] * scale
struct Embed {
  const Tensor* table = nullptr;
  Value output;
  float scale = 1;
};

// Joins one row of `table` for each head. A head hashes the n-gram that ends at the token:
//
//   row = first_row + (token[0] * multipliers[0] xor token[-1] * multipliers[1] ...) % rows
//
// Before the sequence's start, and before an earlier `boundary`, every token counts as `boundary`.
struct EmbedNgrams {
  struct Head {
    std::size_t tokens = 0;  // In its n-gram. They never fall from one head to the next.
    std::size_t first_row = 0;
    std::size_t rows = 0;
  };
  const Tensor* table = nullptr;
  std::vector<std::uint64_t> multipliers;
  std::vector<Head> heads;
  Token boundary = 0;
  Value output;
};

// Normalises each run of norm.weight.size() channels. It may work in place.
struct RmsNorm {
  Value input;
  Norm norm;
  Value output;
};

// output = (output + input) * scale
struct Add {
  Value input;
  Value output;
  float scale = 1;
};

// Takes `count` channels to another value, to slice or to join.
struct Copy {
  Value input;
  std::size_t from = 0;
  Value output;
  std::size_t to = 0;
  std::size_t count = 0;
};

// output *= activation(gate), where the gate is as wide as the output or has one channel.
struct Gate {
  Value gate;
  Activation activation = Activation::kSigmoid;
  Value output;
};

// value = limit * tanh(value / limit)
struct SoftCap {
  Value value;
  float limit = 0;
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

// output = activation(gate · input) * (up · input)
struct GatedLinear {
  Value input;
  const Tensor* gate = nullptr;
  const Tensor* up = nullptr;
  Value output;
  Activation activation = Activation::kSilu;
};

// A mixture of gated feed-forward networks. Each row takes the `used` experts with the highest
// scores, the lower index on a tie, and weighs them by the softmax of those scores:
//
//   output = Σ weight * scales[e] * down[e] · (activation(gate[e] · input) * (up[e] · input))
struct Experts {
  Value input;
  Value scores;  // One channel an expert.
  std::size_t used = 0;
  // Each is [expert][row][column]. With no `up`, an expert's rows in `gate` are its gate's and
  // then its up's.
  const Tensor* gate = nullptr;
  const Tensor* up = nullptr;
  const Tensor* down = nullptr;
  Activation activation = Activation::kSilu;
  std::vector<float> scales;  // May be empty.
  Value output;
  bool accumulate = false;

  std::size_t experts() const { return down->shape[2]; }
  std::size_t hidden_width() const { return down->columns(); }
};

// The indexer of sparse attention. A row that ends a block stores `key` for it, rotated to the
// block's first position. A row scores each whole block up to itself:
//
//   score = Σ max(0, rotated query[head] · key[block])
//
// `output` lists the `count` best, the lower on a tie, and the block that is not yet whole. They
// ascend, and infinities fill the rest. It may overwrite its inputs.
struct SelectBlocks {
  Value query;
  Value key;
  Value output;
  std::size_t heads = 0;  // With none it only stores, and has no query and no output.
  std::size_t count = 0;
  IndexShape shape;
  std::size_t index_layer = 0;  // Into StateShape::index_layers.
  std::size_t rope = 0;         // Into Program::ropes.
};

// Grouped-query attention. Normalises and rotates queries and keys, appends keys and values to the
// cache, and attends within the layer's window. It may overwrite its inputs.
struct Attention {
  enum class Role {
    kStoreAndRead,
    kStore,  // It has no query and no output.
    kRead,   // It has no key and no value: another op stores its layer.
  };
  // The last key that a query sees.
  enum class Reach {
    kCausal,
    kSpan,  // The last of its sequence's rows in this step.
    kPast,  // The last before those rows, and all of them stand at the first one's position.
  };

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
  std::optional<Norm> value_norm;
  Role role = Role::kStoreAndRead;
  Reach reach = Reach::kCausal;
  std::size_t first_key = 0;  // No query sees an earlier one.
  // In sparse attention a query sees only the blocks in its row of SelectBlocks::output.
  std::size_t block_tokens = 0;
  Value blocks;

  bool is_sparse() const { return block_tokens > 0; }
  bool stores() const { return role != Role::kRead; }
  bool reads() const { return role != Role::kStore; }
  std::size_t query_stride() const { return gated ? 2 * kv.head_size : kv.head_size; }
};

// A gated delta net. `qkv` passes a causal depthwise convolution and SiLU, queries and keys are
// scaled to unit length, and each value head's state S advances token by token:
//
//   S = S * exp(decay_rate * softplus(alpha + alpha_bias))
//   S = S + k ⊗ (v - Sᵀk) * sigmoid(beta)
//   output = norm(Sᵀq / sqrt(head_size)) * gate_activation(gate)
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
  Activation gate_activation = Activation::kSilu;
  // Into StateShape::recurrent_floats: the heads' states, then the last taps - 1 rows of `qkv`.
  std::size_t recurrent_layer = 0;

  std::size_t channels() const { return (2 * key_heads + value_heads) * head_size; }
  std::size_t state_floats() const { return value_heads * head_size * head_size; }
  std::size_t history_floats() const { return (taps - 1) * channels(); }
};

// A causal depthwise convolution over a whole sequence, with zeros before it:
//
//   output[t][c] = Σ weights[tap][c] * input[t - (taps - 1 - tap) * dilation][c]
//
// It cannot work in place.
struct CausalConvolution {
  Value input;
  Value output;
  std::size_t taps = 0;
  std::size_t dilation = 1;
  std::vector<float> weights;
  std::size_t recurrent_layer = 0;  // Into StateShape::recurrent_floats: the last past() inputs.

  std::size_t past() const { return (taps - 1) * dilation; }
};

// output = the input of the token before, or zeros at position 0. It cannot work in place.
struct Delay {
  Value input;
  Value output;
  std::size_t recurrent_layer = 0;  // Into StateShape::recurrent_floats: the last input.
};

// In a side program: Step::Span::features for a sequence's last rows, and for a first row that
// they leave out, what a Delay keeps in `recurrent_layer`.
struct Recall {
  Value output;
  std::size_t recurrent_layer = 0;
};

// A causal convolution over one sequence's rows in this step, with zeros before them:
//
//   output[t][c] = Σ (base[tap][c] + dynamic[t][offset + tap * groups + c / group_size])
//                    * input[t - tap][c]
//
// It cannot work in place.
struct SpanConvolution {
  Value input;
  Value dynamic;
  std::size_t offset = 0;
  std::size_t taps = 0;
  std::size_t group_size = 0;
  std::vector<float> base;
  Value output;
};

// Keeps only the rows that need logits, in these values and for all later ops.
struct KeepOutputs {
  std::vector<Value> values;
};

}  // namespace op

using Op = std::variant<op::Embed, op::RmsNorm, op::Add, op::Copy, op::Gate, op::SoftCap,
                        op::Linear, op::GatedLinear, op::Experts, op::Attention, op::DeltaNet,
                        op::Delay, op::Recall, op::SpanConvolution, op::KeepOutputs,
                        op::EmbedNgrams, op::SelectBlocks, op::CausalConvolution, op::NormStreams,
                        op::SumStreams, op::SpreadStreams, op::MatchStreams>;

// The weights that it multiplies by. An embedding table is not among them.
std::vector<const Tensor*> weight_matrices(const Op& any);
// The entry of StateShape::recurrent_floats that it advances.
std::optional<std::size_t> recurrent_layer_of(const Op& any);

}  // namespace cairn
