#include "cpu/delta_net.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <variant>

namespace cairn {
namespace {

float softplus(float x) {
  return x > 20 ? x : std::log1p(std::exp(x));
}

std::size_t most_channels(const Program& program) {
  std::size_t channels = 0;
  for (const Op& any : program.ops) {
    if (const auto* net = std::get_if<op::DeltaNet>(&any)) {
      channels = std::max(channels, net->channels());
    }
  }
  return channels;
}

std::size_t most_head_bytes(const Program& program) {
  std::size_t size = 0;
  for (const Op& any : program.ops) {
    if (const auto* net = std::get_if<op::DeltaNet>(&any)) {
      size = std::max(size, net->head_size);
    }
  }
  return size * size * sizeof(float);
}

std::size_t convolved_bytes(std::size_t channels, std::size_t rows) {
  return rows * channels * sizeof(float);
}

// A decay and a rate for each row.
std::size_t gate_bytes(std::size_t rows) {
  return 2 * rows * sizeof(float);
}

}  // namespace

DeltaNetRunner::DeltaNetRunner(const Program& program, Workspace& workspace)
    : workspace_(&workspace), most_channels_(most_channels(program)) {
  branch_heads_.reserve(workspace.threads.size(), most_head_bytes(program));
}

std::size_t DeltaNetRunner::scratch_bytes(const Program& program, std::size_t threads,
                                          std::size_t rows) {
  return mapped_bytes(convolved_bytes(most_channels(program), rows)) +
         ThreadScratch::bytes_for(threads, gate_bytes(rows)) +
         ThreadScratch::bytes_for(threads, most_head_bytes(program));
}

void DeltaNetRunner::reserve(std::size_t rows) {
  convolved_.reserve(convolved_bytes(most_channels_, rows));
  gates_.reserve(workspace_->threads.size(), gate_bytes(rows));
}

float* DeltaNetRunner::convolved(const op::DeltaNet& op, const Step::Stretch& stretch,
                                 std::size_t head) const {
  return convolved_.as<float>() + (head * workspace_->rows + stretch.first_row) * op.head_size;
}

void DeltaNetRunner::convolve(const op::DeltaNet& op, const CacheLayout& layout,
                              const Step::Stretch& stretch, std::size_t head) const {
  const std::size_t first = head * op.head_size;
  const auto history_in = [&](const PageRef& state) {
    return layout.recurrent(state->data(), op.recurrent_layer) + op.state_floats() + first;
  };
  const float* history = history_in(stretch.before);
  const float* input = workspace_->row(op.qkv, stretch.first_row) + first;
  const float query_length = 1 / std::sqrt(static_cast<float>(op.head_size));
  const bool is_value = head >= 2 * op.key_heads;
  workspace_->kernels.delta_net.convolve({
      .rows = stretch.rows,
      .size = op.head_size,
      .taps = op.taps,
      .stride = op.channels(),
      .weights = &op.convolution[first],
      .history = history,
      .input = input,
      .length = head < op.key_heads ? query_length : (is_value ? 0.0F : 1.0F),
      .epsilon = op.norm.epsilon,
      .output = convolved(op, stretch, head),
  });

  const std::size_t past = op.taps - 1;
  for (std::size_t row = 0; row < past && stretch.after; ++row) {
    const std::size_t source = stretch.rows + row;
    const float* kept =
        source < past ? history + source * op.channels() : input + (source - past) * op.channels();
    std::copy_n(kept, op.head_size, history_in(stretch.after) + row * op.channels());
  }
}

void DeltaNetRunner::advance(const op::DeltaNet& op, const CacheLayout& layout,
                             const Step::Stretch& stretch, std::size_t value_head,
                             std::size_t thread) const {
  const Workspace& space = *workspace_;
  auto* decays = gates_.of<float>(thread);
  float* rates = decays + stretch.rows;
  for (std::size_t row = 0; row < stretch.rows; ++row) {
    const float alpha = space.row(op.alpha, stretch.first_row + row)[value_head];
    const float beta = space.row(op.beta, stretch.first_row + row)[value_head];
    decays[row] = std::exp(op.decay_rate[value_head] * softplus(alpha + op.alpha_bias[value_head]));
    rates[row] = 1 / (1 + std::exp(-beta));
  }

  const std::size_t first = value_head * op.head_size;
  const auto state_in = [&](const PageRef& state) {
    return layout.recurrent(state->data(), op.recurrent_layer) + first * op.head_size;
  };
  const std::size_t key_head = value_head % op.key_heads;
  space.kernels.delta_net.advance({
      .rows = stretch.rows,
      .size = op.head_size,
      .queries = convolved(op, stretch, key_head),
      .keys = convolved(op, stretch, op.key_heads + key_head),
      .values = convolved(op, stretch, 2 * op.key_heads + value_head),
      .decays = decays,
      .rates = rates,
      .state_before = state_in(stretch.before),
      .state_after = stretch.after ? state_in(stretch.after) : branch_heads_.of<float>(thread),
      .output = space.row(op.output, stretch.first_row) + first,
      .output_stride = space.width(op.output),
  });

  for (std::size_t row = stretch.first_row; row < stretch.first_row + stretch.rows; ++row) {
    float* output = space.row(op.output, row) + first;
    space.kernels.rows.normalize(output, op.norm, output);
    space.kernels.rows.gate_by(op.gate_activation)(output, space.row(op.gate, row) + first,
                                                   op.head_size, output);
  }
}

template <class StretchesOf>
void DeltaNetRunner::walk(const op::DeltaNet& op, const Step& step,
                          const StretchesOf& stretches_of) {
  const auto spans = step.spans();
  const std::size_t heads = 2 * op.key_heads + op.value_heads;
  ThreadPool& threads = workspace_->threads;
  threads.for_each(heads * spans.size(), [&](std::size_t task, std::size_t) {
    for (const Step::Stretch& stretch : stretches_of(spans[task % spans.size()])) {
      if (stretch.rows > 0) {
        convolve(op, step.layout(), stretch, task / spans.size());
      }
    }
  });
  threads.for_each(op.value_heads * spans.size(), [&](std::size_t task, std::size_t thread) {
    for (const Step::Stretch& stretch : stretches_of(spans[task % spans.size()])) {
      if (stretch.rows > 0) {
        advance(op, step.layout(), stretch, task / spans.size(), thread);
      }
    }
  });
}

void DeltaNetRunner::run(const op::DeltaNet& op, const Step& step) {
  walk(op, step, [](const Step::Span& span) { return std::span(span.stretches); });
}

void DeltaNetRunner::replay(const op::DeltaNet& op, const Step& step) {
  walk(op, step, [](const Step::Span& span) { return std::array{span.replay()}; });
}

}  // namespace cairn
