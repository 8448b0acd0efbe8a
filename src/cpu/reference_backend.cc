#include "cpu/reference_backend.h"

#include <algorithm>
#include <cmath>
#include <variant>
#include <vector>

#include "base/error.h"
#include "cpu/reference_attention.h"

namespace cairn {
namespace {

using namespace reference;

double silu(double x) {
  return x * sigmoid(x);
}

Row multiply(const Tensor& matrix, const Row& input) {
  Row output(matrix.rows());
  std::vector<float> weights(matrix.columns());
  for (std::size_t row = 0; row < matrix.rows(); ++row) {
    decode_values(matrix.type, matrix.row_range(row, 1).data(), weights);
    output[row] = dot(weights, input);
  }
  return output;
}

// Takes one token through the whole program.
class TokenRun {
 public:
  TokenRun(const Program& program, const Step& step, const Step::Span& span, std::size_t row,
           std::byte* recurrent)
      : program_(program),
        layout_(step.layout()),
        span_(span),
        recurrent_(recurrent),
        token_(static_cast<std::size_t>(step.tokens()[row])),
        position_(span.first_position + row - span.first_row) {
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
    decode_values(op.table->type, op.table->row_range(token_, 1).data(), row);
    at(op.output).assign(row.begin(), row.end());
  }

  void run(const op::RmsNorm& op) {
    at(op.output) = at(op.input);
    normalize(at(op.output), op.norm);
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
      at(op.output)[index] = silu(gate[index]) * up[index];
    }
  }

  void run(const op::Attention& op) { attend(op, program_, layout_, span_, position_, values_); }

  // Also moves the history on by this token.
  Row convolve(const op::DeltaNet& op, float* history) {
    const std::size_t channels = op.channels();
    Row window(history, history + op.history_floats());
    window.insert(window.end(), at(op.qkv).begin(), at(op.qkv).end());
    Row mixed(channels);
    for (std::size_t index = 0; index < window.size(); ++index) {
      mixed[index % channels] += window[index] * op.convolution[index];
      if (index >= channels) {
        history[index - channels] = static_cast<float>(window[index]);
      }
    }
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
    Row mixed = convolve(op, states + op.state_floats());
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
        output[column] *= silu(at(op.gate)[head * size + column]);
      }
    }
  }

  void run(const op::KeepOutputs& /*op*/) {}
  void run(const auto& /*op*/) { fail(ErrorCode::kUnsupported, "the reference lacks this op"); }

  const Program& program_;
  const CacheLayout& layout_;
  const Step::Span& span_;
  std::byte* recurrent_;
  std::size_t token_;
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

class ReferenceBackend final : public Backend {
 public:
  using Backend::Backend;

  std::string description() const override { return "reference"; }

 private:
  std::span<const float> execute(const Step& step) override {
    logits_.clear();
    for (const Step::Span& span : step.spans()) {
      for (std::size_t row = span.first_row; row < span.first_row + span.rows; ++row) {
        TokenRun token(program(), step, span, row, recurrent_state(step, span, row, branch_state_));
        if (std::ranges::binary_search(step.output_rows(), row)) {
          for (const double logit : token[program().logits]) {
            logits_.push_back(static_cast<float>(logit));
          }
        }
      }
    }
    return logits_;
  }

  std::vector<float> logits_;
  Buffer branch_state_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(const Program& program) {
  return std::make_unique<ReferenceBackend>(program);
}

}  // namespace cairn
