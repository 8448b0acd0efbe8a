#include "cpu/reference_backend.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <numbers>
#include <numeric>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "cpu/reference_attention.h"
#include "cpu/reference_streams.h"
#include "cpu/table_reader.h"

namespace cairn {
namespace {

using namespace reference;

double silu(double x) {
  return x * sigmoid(x);
}

double activate(Activation activation, double x) {
  if (activation == Activation::kGelu) {
    return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
  }
  return activation == Activation::kSilu ? silu(x) : sigmoid(x);
}

Row multiply(const Tensor& matrix, const Row& input, std::size_t expert = 0) {
  Row output(matrix.shape[1]);
  std::vector<float> weights(matrix.columns());
  for (std::size_t row = 0; row < output.size(); ++row) {
    decode_values(matrix.type, matrix.row_range(expert * output.size() + row, 1).data(), weights);
    output[row] = dot(weights, input);
  }
  return output;
}

Row run_expert(const op::Experts& op, std::size_t expert, const Row& input) {
  const Row gate = multiply(*op.gate, input, expert);
  const Row up = op.up != nullptr ? multiply(*op.up, input, expert) : gate;
  Row hidden(op.hidden_width());
  for (std::size_t index = 0; index < hidden.size(); ++index) {
    hidden[index] = activate(op.activation, gate[index]) * up[up.size() - hidden.size() + index];
  }
  return multiply(*op.down, hidden, expert);
}

// Also moves the history on by `input`.
Row convolve(const Row& input, const std::vector<float>& weights, std::size_t dilation,
             float* history) {
  const std::size_t channels = input.size();
  Row window(history, history + (weights.size() - channels) * dilation);
  window.insert(window.end(), input.begin(), input.end());
  Row output(channels);
  for (std::size_t index = 0; index < weights.size(); ++index) {
    const std::size_t channel = index % channels;
    output[channel] += weights[index] * window[(index - channel) * dilation + channel];
  }
  for (std::size_t index = channels; index < window.size(); ++index) {
    history[index - channels] = static_cast<float>(window[index]);
  }
  return output;
}

// What each SpanConvolution has had as input from the sequence's rows so far, the newest first.
using SpanInputs = std::map<const op::SpanConvolution*, std::deque<Row>>;

// Takes one token through the whole program.
class TokenRun {
 public:
  TokenRun(const Program& program, const Step& step, const Step::Span& span, std::size_t row,
           std::byte* recurrent, SpanInputs& span_inputs)
      : program_(program),
        step_(step),
        layout_(step.layout()),
        span_(span),
        recurrent_(recurrent),
        span_inputs_(span_inputs),
        row_(row),
        position_(span.position(row)) {
    for (const std::size_t width : program.widths) {
      values_.emplace_back(width);
    }
    for (const Op& any : program.ops) {
      std::visit([this](const auto& op) { run(op); }, any);
    }
  }

  Row& operator[](Value value) { return values_[value.index]; }

 private:
  Row& at(Value value) { return values_[value.index]; }

  void run(const op::Embed& op) {
    std::vector<float> row(op.table->columns());
    const auto token = static_cast<std::size_t>(step_.tokens()[row_]);
    decode_values(op.table->type, op.table->row_range(token, 1).data(), row);
    std::ranges::transform(row, at(op.output).begin(), [&](double x) { return x * op.scale; });
  }

  void run(const op::EmbedNgrams& op) {
    std::vector<float> row(op.table->columns());
    auto output = at(op.output).begin();
    for (const op::EmbedNgrams::Head& head : op.heads) {
      const std::size_t source = ngram_row(op, head, step_, row_);
      decode_values(op.table->type, op.table->row_range(source, 1).data(), row);
      output = std::ranges::copy(row, output).out;
    }
  }

  void run(const op::NormStreams& op) { run_stream_op(op, values_); }
  void run(const op::SumStreams& op) { run_stream_op(op, values_); }
  void run(const op::SpreadStreams& op) { run_stream_op(op, values_); }
  void run(const op::MatchStreams& op) { run_stream_op(op, values_); }

  void run(const op::RmsNorm& op) {
    at(op.output) = at(op.input);
    const std::size_t size = op.norm.weight.size();
    for (std::size_t run = 0; run < at(op.output).size() / size; ++run) {
      normalize(head_of(at(op.output), run, size), op.norm);
    }
  }

  void run(const op::Add& op) {
    std::ranges::transform(at(op.output), at(op.input), at(op.output).begin(),
                           [&](double left, double right) { return (left + right) * op.scale; });
  }

  void run(const op::Copy& op) {
    std::copy_n(&at(op.input)[op.from], op.count, &at(op.output)[op.to]);
  }

  void run(const op::Gate& op) {
    const Row& gate = at(op.gate);
    for (std::size_t index = 0; index < at(op.output).size(); ++index) {
      at(op.output)[index] *= activate(op.activation, gate[index % gate.size()]);
    }
  }

  void run(const op::SoftCap& op) {
    for (double& value : at(op.value)) {
      value = op.limit * std::tanh(value / op.limit);
    }
  }

  void run(const op::Linear& op) {
    for (const op::Linear::Projection& projection : op.projections) {
      const Row product = multiply(*projection.weight, at(op.input));
      Row& output = at(projection.output);
      for (std::size_t index = 0; index < output.size(); ++index) {
        output[index] = product[index] + (projection.bias.empty() ? 0 : projection.bias[index]) +
                        (projection.accumulate ? output[index] : 0);
      }
    }
  }

  void run(const op::GatedLinear& op) {
    const Row gate = multiply(*op.gate, at(op.input));
    const Row up = multiply(*op.up, at(op.input));
    for (std::size_t index = 0; index < gate.size(); ++index) {
      at(op.output)[index] = activate(op.activation, gate[index]) * up[index];
    }
  }

  void run(const op::Experts& op) {
    const Row& scores = at(op.scores);
    std::vector<std::size_t> chosen(op.experts());
    std::iota(chosen.begin(), chosen.end(), 0);
    std::ranges::stable_sort(chosen, {}, [&](std::size_t expert) { return -scores[expert]; });
    chosen.resize(op.used);
    const auto odds = [&](std::size_t expert) {
      return std::exp(scores[expert] - scores[chosen.front()]);
    };
    double total = 0;
    for (const std::size_t expert : chosen) {
      total += odds(expert);
    }
    if (!op.accumulate) {
      std::ranges::fill(at(op.output), 0);
    }
    for (const std::size_t expert : chosen) {
      const double weight = odds(expert) / total * (op.scales.empty() ? 1 : op.scales[expert]);
      const Row result = run_expert(op, expert, at(op.input));
      for (std::size_t index = 0; index < result.size(); ++index) {
        at(op.output)[index] += weight * result[index];
      }
    }
  }

  void run(const op::Attention& op) { attend(op, program_, layout_, span_, position_, values_); }

  void run(const op::SelectBlocks& op) {
    select_blocks(op, program_, layout_, span_, position_, values_);
  }

  void run(const op::CausalConvolution& op) {
    at(op.output) = convolve(at(op.input), op.weights, op.dilation,
                             layout_.recurrent(recurrent_, op.recurrent_layer));
  }

  Row mix_inputs(const op::DeltaNet& op, float* history) {
    Row mixed = convolve(at(op.qkv), op.convolution, 1, history);
    std::ranges::transform(mixed, mixed.begin(), silu);
    for (std::size_t head = 0; head < 2 * op.key_heads; ++head) {
      const Head values = head_of(mixed, head, op.head_size);
      const double length = std::max<double>(std::sqrt(dot(values, values)), op.norm.epsilon);
      std::ranges::transform(values, values.begin(), [&](double x) { return x / length; });
    }
    return mixed;
  }

  void run(const op::DeltaNet& op) {
    const std::size_t size = op.head_size;
    float* states = layout_.recurrent(recurrent_, op.recurrent_layer);
    Row mixed = mix_inputs(op, states + op.state_floats());
    for (std::size_t head = 0; head < op.value_heads; ++head) {
      const Head query = head_of(mixed, head % op.key_heads, size);
      const Head key = head_of(mixed, op.key_heads + head % op.key_heads, size);
      const Head value = head_of(mixed, 2 * op.key_heads + head, size);
      const Head output = head_of(at(op.output), head, size);
      const double softplus = std::log1p(std::exp(at(op.alpha)[head] + op.alpha_bias[head]));
      const double decay = std::exp(op.decay_rate[head] * softplus);
      for (std::size_t column = 0; column < size; ++column) {
        const std::span state(states + (head * size + column) * size, size);
        const double change =
            (value[column] - decay * dot(state, key)) * sigmoid(at(op.beta)[head]);
        for (std::size_t channel = 0; channel < size; ++channel) {
          state[channel] = static_cast<float>(state[channel] * decay + key[channel] * change);
        }
        output[column] = dot(state, query) / std::sqrt(static_cast<double>(size));
      }
      normalize(output, op.norm);
      for (std::size_t column = 0; column < size; ++column) {
        output[column] *= activate(op.gate_activation, at(op.gate)[head * size + column]);
      }
    }
  }

  void run(const op::Delay& op) {
    float* kept = layout_.recurrent(recurrent_, op.recurrent_layer);
    for (std::size_t index = 0; index < at(op.output).size(); ++index) {
      at(op.output)[index] = std::exchange(kept[index], static_cast<float>(at(op.input)[index]));
    }
  }

  void run(const op::Recall& op) {
    const std::size_t width = at(op.output).size();
    const std::size_t from_end = (span_.first_position + span_.rows - position_) * width;
    const float* recalled = from_end <= span_.features.size()
                                ? span_.features.last(from_end).data()
                                : layout_.recurrent(recurrent_, op.recurrent_layer);
    std::copy_n(recalled, width, at(op.output).begin());
  }

  void run(const op::SpanConvolution& op) {
    std::deque<Row>& inputs = span_inputs_[&op];
    inputs.push_front(at(op.input));
    Row& output = at(op.output);
    const std::size_t groups = output.size() / op.group_size;
    for (std::size_t channel = 0; channel < output.size(); ++channel) {
      output[channel] = 0;
      for (std::size_t tap = 0; tap < std::min(op.taps, inputs.size()); ++tap) {
        const double dynamic = at(op.dynamic)[op.offset + tap * groups + channel / op.group_size];
        output[channel] +=
            (op.base[tap * output.size() + channel] + dynamic) * inputs[tap][channel];
      }
    }
  }

  void run(const op::KeepOutputs& /*op*/) {}

  const Program& program_;
  const Step& step_;
  const CacheLayout& layout_;
  const Step::Span& span_;
  std::byte* recurrent_;
  SpanInputs& span_inputs_;
  std::size_t row_;
  std::size_t position_;
  std::vector<Row> values_;
};

// The state that `row` advances in place, brought up to date; null without recurrent layers.
std::byte* recurrent_state(const Step& step, const Step::Span& span, std::size_t row,
                           Buffer& scratch) {
  for (const auto& [first_row, rows, before, kept] : span.stretches) {
    scratch.reserve(step.layout().recurrent_bytes());
    const Buffer* after = kept ? kept.get() : &scratch;
    if (row == first_row && before.get() != after) {
      std::copy_n(before->data(), step.layout().recurrent_bytes(), after->data());
    }
    if (row < first_row + rows) {
      return after->data();
    }
  }
  return nullptr;
}

void append(const Row& row, std::vector<float>& rows) {
  for (const double value : row) {
    rows.push_back(static_cast<float>(value));
  }
}

class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(const Program& program) : Backend(program) {
    for (const Program& side : program.sides) {
      add_side(std::make_unique<ReferenceBackend>(side));
    }
  }

  std::string description() const override { return "reference"; }

 private:
  std::span<const float> execute(const Step& step) override {
    logits_.clear();
    features_.clear();
    for (const Step::Span& span : step.spans()) {
      SpanInputs span_inputs;
      for (std::size_t row = span.first_row; row < span.first_row + span.rows; ++row) {
        TokenRun token(program(), step, span, row, recurrent_state(step, span, row, branch_state_),
                       span_inputs);
        if (std::ranges::binary_search(step.output_rows(), row)) {
          append(token[program().logits], logits_);
          if (const std::optional<Value> features = program().features) {
            append(token[*features], features_);
          }
        }
      }
    }
    return logits_;
  }

  std::span<const float> features() const override { return features_; }

  std::vector<float> logits_;
  std::vector<float> features_;
  Buffer branch_state_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(const Program& program) {
  return std::make_unique<ReferenceBackend>(program);
}

}  // namespace cairn
