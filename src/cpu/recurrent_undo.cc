#include "cpu/recurrent_undo.h"

#include <algorithm>
#include <optional>

namespace cairn {
namespace {

bool advances_in_place(const Step::Span& span) {
  return std::ranges::any_of(span.stretches, [&](const Step::Stretch& stretch) {
    return stretch.after == span.stretches.front().before;
  });
}

}  // namespace

RecurrentUndo::RecurrentUndo(const Program& program) {
  for (const Op& any : program.ops) {
    if (const std::optional<std::size_t> layer = recurrent_layer_of(any)) {
      layers_.push_back(*layer);
      offsets_.push_back(offsets_.back() + program.state.recurrent_floats[*layer]);
    }
  }
}

void RecurrentUndo::save(const Step& step, ThreadPool& threads) {
  const auto count = std::ranges::count_if(step.spans(), advances_in_place);
  saved_.reserve(static_cast<std::size_t>(count) * bytes_per_sequence());
  copy(step, threads, /*saving=*/true);
}

void RecurrentUndo::copy(const Step& step, ThreadPool& threads, bool saving) const {
  auto* sequence = saved_.as<float>();
  for (const Step::Span& span : step.spans()) {
    if (!advances_in_place(span)) {
      continue;
    }
    threads.for_each(layers_.size(), [&](std::size_t index, std::size_t) {
      float* live = step.layout().recurrent(span.stretches.front().before->data(), layers_[index]);
      float* saved = sequence + offsets_[index];
      std::copy_n(saving ? live : saved, offsets_[index + 1] - offsets_[index],
                  saving ? saved : live);
    });
    sequence += offsets_.back();
  }
}

}  // namespace cairn
