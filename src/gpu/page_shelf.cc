#include "gpu/page_shelf.h"

#include <algorithm>
#include <limits>

namespace cairn::gpu {
namespace {

constexpr std::array kSides = {Side::kKeys, Side::kValues};
// Beyond what the sequences need, so that a part can hold several branches of one.
constexpr std::size_t kBranchSlots = 8;
// Most of a model's layers may have a window, and then one slot takes up to 100 MiB.
constexpr std::size_t kWindowBranchSlots = 2;

// One past the last key that a row sees.
std::size_t end_of_keys(const op::Attention& op, const Row& row) {
  using enum op::Attention::Reach;
  if (op.reach == kCausal) {
    return row.position + 1;
  }
  return row.span->first_position + (op.reach == kSpan ? row.span->rows : 0);
}

// Every device's flash attention reads these two types, and rounds new rows to them as we do.
ggml_type flash_type(const CacheLayout& layout, const PageGroup& group) {
  const CacheType type = layout.record_types(group.layers.front()).keys;
  const bool is_uniform = std::ranges::all_of(group.layers, [&](std::size_t layer) {
    return layout.record_types(layer) == LayerTypes{type, type};
  });
  const bool is_read = type == CacheType::kQ80 || type == CacheType::kQ40;
  return is_uniform && is_read && group.exact_bytes == 0 ? ggml_twin(type) : GGML_TYPE_F16;
}

bool is_quantised(const CacheLayout& layout, const PageGroup& group) {
  return std::ranges::any_of(group.layers, [&](std::size_t layer) {
    const LayerTypes types = layout.record_types(layer);
    return describe(types.keys).family != CacheFamily::kFloat ||
           describe(types.values).family != CacheFamily::kFloat;
  });
}

}  // namespace

PageShelf::PageShelf(Device& device, const CacheLayout& layout, const GpuLimits& limits,
                     std::span<const op::Attention* const> readers, bool is_written)
    : device_(&device),
      layout_(&layout),
      group_(&layout.group_of(readers.front()->kv_layer)),
      readers_(readers.begin(), readers.end()),
      is_written_(is_written) {
  const ggml_type row_type = flash_type(layout, *group_);
  size_tables(limits, row_type == GGML_TYPE_F16 && is_quantised(layout, *group_));
  std::size_t slot_bytes = 0;
  for (const op::Attention* op : readers) {
    const auto make_half = [&](Side side, CacheType type) {
      const KvShape& kv = op->kv;
      Half half{{type, side, kv.head_size},
                device.cache_tensor(row_type,
                                    {kv.head_size, kv.heads, kPageTokens, rows_.capacity() + 1}),
                {}};
      slot_bytes += half.rows->nb[3];
      for (const CodeFormat::Array& array : half.format.arrays()) {
        if (has_codes()) {
          const std::size_t matrices = kv.heads * half.format.parts;
          half.codes.push_back(device.cache_tensor(
              array.type, {array.inner, array.outer, matrices, codes_.capacity()}));
        }
      }
      return half;
    };
    if (!holds(op->kv_layer)) {
      const LayerTypes types = layout.record_types(op->kv_layer);
      layers_.emplace(op->kv_layer, std::array{make_half(Side::kKeys, types.keys),
                                               make_half(Side::kValues, types.values)});
    }
  }
  device.expect_staging(slot_bytes);
}

void PageShelf::size_tables(const GpuLimits& limits, bool with_codes) {
  const std::size_t step_pages = divide_up(limits.step_rows, kPageTokens) + 1;
  const std::size_t all_pages =
      divide_up(std::max(limits.cache_tokens, limits.context), kPageTokens) + limits.sequences + 1;
  const auto pages_within = [&](std::size_t reach) {
    return std::min(all_pages, limits.sequences * (divide_up(reach, kPageTokens) + 1) + step_pages);
  };
  const std::size_t records = group_->window > 0 ? pages_within(group_->window) : all_pages;
  std::size_t open_records = records;
  if (with_codes) {
    codes_ = SlotTable(round_up(records, kSlotGranule));
    open_records = group_->seals_pages ? 0 : pages_within(0);
  }
  const std::size_t exact = (group_->tail() > 0 ? pages_within(group_->tail()) : 0) +
                            (group_->has_sink ? limits.sequences : 0);
  const std::size_t branches = group_->window > 0 ? kWindowBranchSlots : kBranchSlots;
  rows_ = SlotTable(round_up(open_records + exact + branches, kSlotGranule));
}

const PageShelf::Half& PageShelf::half(std::size_t kv_layer, Side side) const {
  return layers_.at(kv_layer)[side == Side::kKeys ? 0 : 1];
}

void PageShelf::forget_open_rows(const Step& step) {
  for (const Step::Span& span : step.spans()) {
    // The later ones are new to the pool.
    for (const std::vector<PageRef>& open : span.open_pages) {
      for (SlotTable* table : {&rows_, &codes_}) {
        if (const auto slot = open.empty() ? std::nullopt : table->find(open.front().get())) {
          std::size_t& tokens = (*table)[*slot].tokens;
          tokens = std::min(tokens, span.first_position % kPageTokens);
        }
      }
    }
  }
}

std::size_t PageShelf::most_rows(std::size_t position) const {
  if (!is_written_ || !group_->seals_pages) {
    return std::numeric_limits<std::size_t>::max();
  }
  const std::size_t first_unsealed =
      std::max<std::size_t>(position / kPageTokens, group_->has_sink);
  return first_unsealed * kPageTokens + group_->tail() - position;
}

std::vector<PageShelf::Need> PageShelf::list_needs(const Slice& slice) const {
  const Row first = {slice.span, 0, slice.first_position};
  const Row last = {slice.span, 0, slice.end_position() - 1};
  std::size_t earliest = first.position;
  std::size_t latest = 0;
  std::size_t end = is_written_ ? slice.end_position() : 0;
  for (const op::Attention* op : readers_) {
    earliest = std::min(earliest, query_position(*op, first));
    latest = std::max(latest, query_position(*op, last));
    end = std::max(end, end_of_keys(*op, last));
  }
  std::vector<Need> needs;
  for (std::size_t page = group_->first_visible(earliest) / kPageTokens; page * kPageTokens < end;
       ++page) {
    const std::size_t tokens = page_tokens_before(is_written_ ? slice.first_position : end, page);
    const bool is_open = is_written_ && tokens < kPageTokens;
    const PageRef& record = slice.span->page_ref(group_->records(), page);
    if (record && (is_open ? !group_->seals_pages : group_->first_exact(page, latest) > 0)) {
      const bool is_coded = has_codes() && tokens == kPageTokens;
      needs.push_back({&record, group_->records(), page, tokens, is_coded, is_open});
    }
    const PageRef& exact = slice.span->page_ref(group_->exact(), page);
    if (exact && (is_open || group_->first_exact(page, earliest) < kPageTokens)) {
      needs.push_back({&exact, group_->exact(), page, tokens, false, is_open});
    }
  }
  return needs;
}

bool PageShelf::claim(const Slice& slice, Claims& claims) const {
  for (const Need& need : list_needs(slice)) {
    claims[need.is_coded ? 1 : 0].insert(need.page->get());
  }
  return claims[0].size() <= rows_.capacity() && claims[1].size() <= codes_.capacity();
}

ShelfRanges PageShelf::load(const Part& part, ThreadPool& threads) {
  rows_.begin_round();
  codes_.begin_round();
  needs_.clear();
  for (const Slice& slice : part.slices) {
    for (const Need& need : needs_.emplace_back(list_needs(slice))) {
      if (const auto slot = table_of(need).find(need.page->get())) {
        table_of(need).use(*slot);
      }
    }
  }
  for (std::size_t slice = 0; slice < needs_.size(); ++slice) {
    for (Need& need : needs_[slice]) {
      SlotTable& table = table_of(need);
      const auto found = table.find(need.page->get());
      need.slot = found ? *found : table.victim();
      if (!found) {
        table.assign(need.slot, *need.page);
        copy_from_origin(need, *part.slices[slice].span);
      }
      std::size_t& held = table[need.slot].tokens;
      if (held < need.tokens) {
        need.is_coded ? upload_codes(need, threads) : upload_rows(need, held, threads);
        held = need.tokens;
      }
    }
  }
  ranges_ = {codes_.range(), rows_.range()};
  ranges_.rows.count = std::max(ranges_.rows.count, kSlotGranule);
  return ranges_;
}

// A fork's open page starts as a copy of its parent's, which the device often has.
void PageShelf::copy_from_origin(const Need& need, const Step::Span& span) {
  const auto held = span.state->pages(need.kind);
  const auto origin = need.is_coded || need.index >= held.size()
                          ? std::nullopt
                          : rows_.find(held[need.index].get());
  if (!origin || *origin == need.slot) {
    return;
  }
  std::vector<Node> tensors;
  for (const auto& [layer, halves] : layers_) {
    tensors.insert(tensors.end(), {halves[0].rows, halves[1].rows});
  }
  device_->copy_slot(tensors, *origin, need.slot);
  rows_[need.slot].tokens =
      std::min(rows_[*origin].tokens, page_tokens_before(span.first_position, need.index));
}

void PageShelf::upload_rows(const Need& need, std::size_t first, ThreadPool& threads) {
  const std::size_t count = need.tokens - first;
  for (const auto& entry : layers_) {
    for (const Side side : kSides) {
      Node rows = half(entry.first, side).rows;
      std::byte* staged = device_->stage(count * rows->nb[2]);
      threads.for_each(extent(rows, 1), [&](std::size_t head, std::size_t) {
        const Tile tile = layout_->head(need.kind, (*need.page)->data(), entry.first, head)[side];
        for (std::size_t row = 0; row < count; ++row) {
          pack_row(tile, first + row, rows->type, staged + row * rows->nb[2] + head * rows->nb[1]);
        }
      });
      device_->send(rows, need.slot * rows->nb[3] + first * rows->nb[2], staged,
                    count * rows->nb[2]);
    }
  }
}

void PageShelf::upload_codes(const Need& need, ThreadPool& threads) {
  struct Task {
    const CodeFormat* format;
    Tile tile;
    std::vector<std::byte*> arrays;
  };
  std::vector<Node> tensors;
  std::size_t bytes = 0;
  for (const auto& [layer, halves] : layers_) {
    for (const Half& each : halves) {
      for (Node tensor : each.codes) {
        tensors.push_back(tensor);
        bytes += tensor->nb[3];
      }
    }
  }
  std::byte* staged = device_->stage(bytes);
  std::vector<Task> tasks;
  std::byte* next = staged;
  for (const auto& entry : layers_) {
    const std::size_t heads = layout_->shape().kv_layers[entry.first].heads;
    for (const Side side : kSides) {
      const Half& each = half(entry.first, side);
      for (std::size_t head = 0; head < heads; ++head) {
        const HeadPage page = layout_->head(need.kind, (*need.page)->data(), entry.first, head);
        tasks.push_back({&each.format, page[side], {}});
      }
      for (Node tensor : each.codes) {
        for (Task& task : std::span(tasks).last(heads)) {
          task.arrays.push_back(std::exchange(next, next + tensor->nb[3] / heads));
        }
      }
    }
  }
  threads.for_each(tasks.size(), [&](std::size_t index, std::size_t) {
    tasks[index].format->pack(tasks[index].tile, tasks[index].arrays);
  });
  for (Node tensor : tensors) {
    device_->send(tensor, need.slot * tensor->nb[3], staged, tensor->nb[3]);
    staged += tensor->nb[3];
  }
}

void PageShelf::note_written(const Part& part) {
  for (std::size_t slice = 0; slice < needs_.size(); ++slice) {
    for (const Need& need : needs_[slice]) {
      if (need.is_written) {
        rows_[need.slot].tokens = page_tokens_before(part.slices[slice].end_position(), need.index);
      }
    }
  }
}

void PageShelf::list_targets(const Part& part, PageKind kind,
                             std::span<std::int32_t> targets) const {
  for (std::size_t index = 0; index < targets.size(); ++index) {
    const Row& row = part.rows[index];
    const std::vector<Need>& needs = needs_[row.slice];
    const auto found = std::find_if(needs.rbegin(), needs.rend(), [&](const Need& need) {
      return need.index == row.position / kPageTokens && need.kind.form == kind.form;
    });
    const std::size_t slot = found == needs.rend() ? rows_.capacity() : found->slot;
    targets[index] = static_cast<std::int32_t>(slot * kPageTokens + row.position % kPageTokens);
  }
}

void PageShelf::list_masks(const Part& part, bool kept, const op::Attention& op,
                           std::span<std::int32_t> masks) const {
  for (std::size_t index = 0; index < masks.size() / ranges_.slots(); ++index) {
    const Row& row = part.row(index, kept);
    const std::size_t position = query_position(op, row);
    const std::size_t first_key = std::max(op.first_key, group_->first_visible(position));
    const std::size_t end_key = end_of_keys(op, row);
    for (const Need& need : needs_[row.slice]) {
      const std::size_t begin = page_tokens_before(first_key, need.index);
      const std::size_t end = page_tokens_before(end_key, need.index);
      // Only a span that cannot be cut outruns its tail. It reads the unsealed page exact.
      const bool is_unsealed = need.is_written && group_->seals_pages;
      const std::size_t border = is_unsealed ? 0 : group_->first_exact(need.index, position);
      const std::size_t column = need.is_coded
                                     ? need.slot - ranges_.codes.first
                                     : need.slot - ranges_.rows.first + ranges_.codes.count;
      masks[index * ranges_.slots() + column] = static_cast<std::int32_t>(
          need.kind.is_exact() ? mask_pattern(std::max(begin, border), end)
                               : mask_pattern(begin, std::min(end, border)));
    }
  }
}

}  // namespace cairn::gpu
