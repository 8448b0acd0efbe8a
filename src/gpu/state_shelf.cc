#include "gpu/state_shelf.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <tuple>

namespace cairn::gpu {
namespace {

// It gets memory only if it loses its slot.
PageRef make_stand_in() {
  return std::make_shared<Buffer>();
}

std::vector<Batch> form_batches(std::vector<Piece> pieces) {
  const auto order = [](const Piece& piece) {
    return std::tuple(piece.depth, piece.rows, piece.to.has_value());
  };
  std::ranges::stable_sort(pieces, {}, order);
  std::vector<Batch> batches;
  for (const Piece& piece : pieces) {
    if (batches.empty() || order(batches.back().front()) != order(piece) ||
        batches.back().size() == StateShelf::kMostBatchPieces) {
      batches.emplace_back();
    }
    batches.back().push_back(piece);
  }
  return batches;
}

}  // namespace

StateShelf::StateShelf(Device& device, const CacheLayout& layout, const GpuLimits& limits,
                       std::span<const op::DeltaNet* const> nets)
    : device_(&device),
      layout_(&layout),
      most_drafts_(limits.drafts),
      most_pieces_(std::max(2 * kMostBatchPieces, 2 * limits.sequences)),
      slots_(2 * limits.sequences + 1) {
  for (const op::DeltaNet* net : nets) {
    const auto log = [&](std::size_t width) {
      return limits.drafts == 0 ? nullptr
                                : device.cache_tensor(GGML_TYPE_F32, {width, limits.drafts});
    };
    layers_[net->recurrent_layer] = {
        device.cache_tensor(GGML_TYPE_F32, {net->state_floats(), slots_.capacity()}),
        device.cache_tensor(GGML_TYPE_F32, {net->history_floats(), slots_.capacity()}),
        {log(net->channels()), log(net->value_heads), log(net->value_heads)}};
  }
}

template <class Body>
void StateShelf::for_each_array(const Buffer& state, const Body& body) const {
  for (const auto& [index, layer] : layers_) {
    auto* memory = reinterpret_cast<std::byte*>(layout_->recurrent(state.data(), index));
    body(layer.states, memory);
    body(layer.history, memory + layer.states->nb[1]);
  }
}

void StateShelf::begin(const Step& step) {
  if (step.draft_rows() > most_drafts_) {
    fail(ErrorCode::kInvalidArgument, "a step has {} drafts, and {} was prepared for {}",
         step.draft_rows(), device_->name(), most_drafts_);
  }
  for (const Step::Span& span : step.spans()) {
    std::deque<Step::Stretch>& stretches = remaining_[&span];
    stretches.assign(span.stretches.begin(), span.stretches.end());
    const PageRef first = stretches.front().before;
    auto stretch = std::ranges::find(stretches, first, &Step::Stretch::after);
    if (stretch == stretches.end()) {
      continue;
    }
    const PageRef& stand_in = stand_ins_.emplace_back(make_stand_in(), first).first;
    stretch->after = stand_in;
    if (++stretch != stretches.end()) {
      stretch->before = stand_in;
    }
  }
}

std::size_t StateShelf::claim(const Step::Span& span, std::size_t rows, Claims& claims) const {
  std::size_t claimed = 0;
  for (const Step::Stretch& stretch : remaining_.at(&span)) {
    const bool is_cut = claimed + stretch.rows > rows;
    claims.states.insert(stretch.before.get());
    if (stretch.after && !is_cut) {
      claims.states.insert(stretch.after.get());
    }
    // A cut ends the part, so its stand-in is the last claim.
    if (claims.states.size() + (is_cut ? 1 : 0) > slots_.capacity() ||
        ++claims.pieces > most_pieces_) {
      break;
    }
    claimed = std::min(rows, claimed + stretch.rows);
    if (claimed == rows) {
      break;
    }
  }
  return claimed;
}

void StateShelf::load(Part& part) {
  struct Work {
    Step::Stretch stretch;
    std::size_t depth;
    bool is_first;  // Of its sequence.
  };
  std::vector<Work> works;
  std::size_t row = 0;
  for (const Slice& slice : part.slices) {
    std::deque<Step::Stretch>& stretches = remaining_.at(slice.span);
    for (std::size_t done = 0, depth = 0; done < slice.rows; ++depth) {
      Step::Stretch stretch = stretches.front();
      if (done + stretch.rows > slice.rows) {
        stretch.rows = slice.rows - done;
        stretch.after = stretches.front().before = make_stand_in();
        stretches.front().rows -= stretch.rows;
      } else {
        stretches.pop_front();
      }
      stretch.first_row = row + done;
      works.push_back({stretch, depth, slice.first_position + done == 0});
      done += stretch.rows;
    }
    row += slice.rows;
  }

  slots_.begin_round();
  for (const Work& work : works) {
    pin(work.stretch.before);
  }
  std::vector<Piece> pieces;
  for (const auto& [stretch, depth, is_first] : works) {
    const std::size_t from =
        slot_for(stretch.before, is_first ? Contents::kZeros : Contents::kHosts);
    pieces.push_back({stretch.first_row, stretch.rows, from, std::nullopt, depth});
    if (stretch.after) {
      pieces.back().to = slot_for(stretch.after, Contents::kNone);
      slots_[*pieces.back().to].is_newer = true;
    }
  }
  part.batches = form_batches(std::move(pieces));
}

void StateShelf::pin(const PageRef& state) {
  if (const auto slot = slots_.find(state.get())) {
    slots_.use(*slot);
  }
}

std::size_t StateShelf::slot_for(const PageRef& state, Contents contents) {
  if (const auto slot = slots_.find(state.get())) {
    slots_.use(*slot);
    return *slot;
  }
  const std::size_t slot = slots_.victim();
  write_back(slot);
  slots_.assign(slot, nullptr);
  if (contents != Contents::kNone) {
    for_each_array(*state, [&](Node tensor, const std::byte* memory) {
      const std::size_t bytes = tensor->nb[1];
      if (contents == Contents::kZeros) {
        ggml_backend_tensor_memset(tensor, 0, slot * bytes, bytes);
      } else {
        std::byte* staged = device_->stage(bytes);
        std::memcpy(staged, memory, bytes);
        device_->send(tensor, slot * bytes, staged, bytes);
      }
    });
  }
  slots_.assign(slot, state);
  return slot;
}

void StateShelf::write_back(std::size_t slot) {
  const PageRef owner = slots_[slot].owner.lock();
  if (!owner || !slots_[slot].is_newer) {
    return;
  }
  if (owner->size() == 0) {
    // A stand-in, which this shelf made.
    const_cast<Buffer&>(*owner).reserve(layout_->recurrent_bytes());
  }
  for_each_array(*owner, [&](Node tensor, std::byte* memory) {
    const std::size_t bytes = tensor->nb[1];
    std::byte* staged = device_->stage(bytes);
    device_->receive(tensor, slot * bytes, staged, bytes);
    device_->wait();
    std::memcpy(memory, staged, bytes);
  });
  slots_[slot].is_newer = false;
}

void StateShelf::commit() {
  for (const auto& pair : stand_ins_) {
    const auto& [stand_in, state] = pair;
    if (const auto slot = slots_.find(stand_in.get())) {
      slots_.assign(*slot, state);
      slots_[*slot].is_newer = true;
      continue;
    }
    if (const auto old = slots_.find(state.get())) {
      slots_.assign(*old, nullptr);
    }
    for_each_array(*stand_in, [&](Node tensor, const std::byte* memory) {
      std::memcpy(pair.second->data() + (memory - pair.first->data()), memory, tensor->nb[1]);
    });
  }
  abandon();
}

void StateShelf::abandon() {
  stand_ins_.clear();
  remaining_.clear();
}

void StateShelf::replay(const Step& step, const std::function<void(const Part&)>& run) {
  std::vector<Piece> pieces;
  const auto flush = [&] {
    Part part;
    part.batches = form_batches(std::exchange(pieces, {}));
    if (!part.batches.empty()) {
      run(part);
    }
    slots_.begin_round();
  };
  flush();
  std::size_t first_draft = 0;
  for (const Step::Span& span : step.spans()) {
    if (const Step::Stretch stretch = span.replay(); stretch.rows > 0) {
      const std::size_t slot = slot_for(stretch.before, Contents::kHosts);
      slots_[slot].is_newer = true;
      pieces.push_back({first_draft, stretch.rows, slot, slot, 0});
    }
    if (pieces.size() == std::min(slots_.capacity(), most_pieces_)) {
      flush();
    }
    first_draft += span.drafts;
  }
  flush();
}

void StateShelf::bring_home(const Buffer& state) {
  if (const auto slot = slots_.find(&state)) {
    device_->guard([&] { write_back(*slot); });
  }
}

void StateShelf::bring_all_home() {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    device_->guard([&] { write_back(slot); });
  }
}

}  // namespace cairn::gpu
