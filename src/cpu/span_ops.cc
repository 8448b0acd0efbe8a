#include "cpu/span_ops.h"

#include <algorithm>

#include "base/error.h"

namespace cairn {
namespace {

void keep_last_input(const op::Delay& op, const Step& step, const Step::Stretch& stretch,
                     const Workspace& space) {
  if (stretch.after) {
    std::copy_n(space.row(op.input, stretch.first_row + stretch.rows - 1), space.width(op.input),
                step.layout().recurrent(stretch.after->data(), op.recurrent_layer));
  }
}

}  // namespace

void run_span_op(const op::Delay& op, const Step& step, const Workspace& space) {
  const std::size_t width = space.width(op.input);
  for (const Step::Span& span : step.spans()) {
    std::copy_n(step.layout().recurrent(span.stretches.front().before->data(), op.recurrent_layer),
                width, space.row(op.output, span.first_row));
    std::copy_n(space.row(op.input, span.first_row), (span.rows - 1) * width,
                space.row(op.output, span.first_row + 1));
    for (const Step::Stretch& stretch : span.stretches) {
      keep_last_input(op, step, stretch, space);
    }
  }
}

void replay_delay(const op::Delay& op, const Step& step, const Workspace& space) {
  for (const Step::Span& span : step.spans()) {
    keep_last_input(op, step, span.replay(), space);
  }
}

void run_span_op(const op::Recall& op, const Step& step, const Workspace& space) {
  const std::size_t width = space.width(op.output);
  for (const Step::Span& span : step.spans()) {
    const std::size_t given = span.features.size() / width;
    ensure(span.features.size() == given * width && given <= span.rows && span.rows <= given + 1,
           "features cover a side's rows, or all but the first");
    if (given < span.rows) {
      std::byte* state = span.stretches.front().before->data();
      std::copy_n(step.layout().recurrent(state, op.recurrent_layer), width,
                  space.row(op.output, span.first_row));
    }
    std::ranges::copy(span.features, space.row(op.output, span.first_row + span.rows - given));
  }
}

void run_span_op(const op::SpanConvolution& op, const Step& step, const Workspace& space) {
  const std::size_t width = space.width(op.input);
  const std::size_t groups = width / op.group_size;
  for (const Step::Span& span : step.spans()) {
    for (std::size_t row = span.first_row; row < span.first_row + span.rows; ++row) {
      float* output = space.row(op.output, row);
      std::fill_n(output, width, 0.0F);
      for (std::size_t tap = 0; tap < std::min(op.taps, row - span.first_row + 1); ++tap) {
        const float* input = space.row(op.input, row - tap);
        const float* base = &op.base[tap * width];
        const float* dynamic = space.row(op.dynamic, row) + op.offset + tap * groups;
        for (std::size_t group = 0, channel = 0; group < groups; ++group) {
          for (; channel < (group + 1) * op.group_size; ++channel) {
            output[channel] += (base[channel] + dynamic[group]) * input[channel];
          }
        }
      }
    }
  }
}

}  // namespace cairn
