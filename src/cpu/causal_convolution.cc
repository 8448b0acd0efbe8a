#include "cpu/causal_convolution.h"

#include <algorithm>

namespace cairn {
namespace {

// A task is this many channels of one sequence.
constexpr std::size_t kConvolvedChannels = 512;

// Some channels of one stretch.
struct ConvolvedRows {
  const op::CausalConvolution& op;
  const CacheLayout& layout;
  const Workspace& space;
  const Step::Stretch& stretch;
  std::size_t first_channel;

  std::size_t width() const { return space.width(op.input); }
  std::size_t channels() const { return std::min(kConvolvedChannels, width() - first_channel); }
  float* history(const PageRef& state, std::size_t row) const {
    return layout.recurrent(state->data(), op.recurrent_layer) + row * width() + first_channel;
  }
  // Counted from the oldest row of the history.
  const float* input(std::size_t row) const {
    return row < op.past()
               ? history(stretch.before, row)
               : space.row(op.input, stretch.first_row + row - op.past()) + first_channel;
  }

  void convolve() const {
    const std::size_t count = channels();
    for (std::size_t row = 0; row < stretch.rows; ++row) {
      float* output = space.row(op.output, stretch.first_row + row) + first_channel;
      std::fill_n(output, count, 0.0F);
      for (std::size_t tap = 0; tap < op.taps; ++tap) {
        const float* weights = &op.weights[tap * width() + first_channel];
        const float* values = input(row + tap * op.dilation);
        for (std::size_t channel = 0; channel < count; ++channel) {
          output[channel] += weights[channel] * values[channel];
        }
      }
    }
  }

  void keep_history() const {
    for (std::size_t row = 0; row < op.past() && stretch.after; ++row) {
      std::copy_n(input(stretch.rows + row), channels(), history(stretch.after, row));
    }
  }
};

}  // namespace

void run_convolution(const op::CausalConvolution& op, const Step& step, const Workspace& space) {
  const std::size_t pieces = divide_up(space.width(op.input), kConvolvedChannels);
  space.threads.for_each(step.spans().size() * pieces, [&](std::size_t task, std::size_t) {
    for (const Step::Stretch& stretch : step.spans()[task / pieces].stretches) {
      const ConvolvedRows rows{op, step.layout(), space, stretch,
                               task % pieces * kConvolvedChannels};
      rows.convolve();
      rows.keep_history();
    }
  });
}

void replay_convolution(const op::CausalConvolution& op, const Step& step, const Workspace& space) {
  for (const Step::Span& span : step.spans()) {
    const Step::Stretch stretch = span.replay();
    for (std::size_t first = 0; first < space.width(op.input); first += kConvolvedChannels) {
      ConvolvedRows{op, step.layout(), space, stretch, first}.keep_history();
    }
  }
}

}  // namespace cairn
