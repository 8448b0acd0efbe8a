#include "gpu/host_undo.h"

#include <algorithm>
#include <optional>

namespace cairn::gpu {
namespace {

bool advances_in_place(const Step::Span& span) {
  return std::ranges::any_of(span.stretches, [&](const Step::Stretch& stretch) {
    return stretch.after == span.stretches.front().before;
  });
}

}  // namespace

HostUndo::HostUndo(const Program& host_program) {
  for (const Op& any : host_program.ops) {
    if (const std::optional<std::size_t> layer = recurrent_layer_of(any)) {
      layers_.push_back(*layer);
    }
  }
  for (const std::size_t layer : layers_) {
    floats_ += host_program.state.recurrent_floats[layer];
  }
}

void HostUndo::save(const Step& step) {
  const auto count = std::ranges::count_if(step.spans(), advances_in_place);
  saved_.reserve(static_cast<std::size_t>(count) * bytes_per_sequence());
  copy(step, /*saving=*/true);
}

void HostUndo::copy(const Step& step, bool saving) const {
  auto* saved = saved_.as<float>();
  for (const Step::Span& span : step.spans()) {
    if (!advances_in_place(span)) {
      continue;
    }
    for (const std::size_t layer : layers_) {
      const std::size_t floats = step.layout().shape().recurrent_floats[layer];
      float* live = step.layout().recurrent(span.stretches.front().before->data(), layer);
      std::copy_n(saving ? live : saved, floats, saving ? saved : live);
      saved += floats;
    }
  }
}

}  // namespace cairn::gpu
