#include "kv/cache_layout.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

void check_fit(CacheType type, std::size_t head_size) {
  const CacheTypeInfo& info = describe(type);
  if (info.fits(head_size)) {
    return;
  }
  fail(ErrorCode::kUnsupported,
       "the cache type {} needs a head size {}, and this model's is {}; use {}", info.name,
       info.family == CacheFamily::kKvarn ? "of 64, 128, 256 or 512" : "that 32 divides", head_size,
       describe(CacheType::kQ80).fits(head_size) ? "a block type such as q8_0" : "f16");
}

}  // namespace

std::span<const KvShape> StateShape::own_layers() const {
  return {kv_layers.begin(), std::ranges::find_if(kv_layers, &KvShape::drafts)};
}

std::optional<std::size_t> StateShape::last_layer_with(std::size_t window) const {
  for (std::size_t index = kv_layers.size(); index-- > 0;) {
    if (kv_layers[index].window == window) {
      return index;
    }
  }
  return std::nullopt;
}

CacheLayout::CacheLayout(StateShape shape, CacheSettings settings, std::size_t context)
    : shape_(std::move(shape)), settings_(std::move(settings)), layers_(shape_.kv_layers.size()) {
  check_settings();
  form_groups();
  for (PageGroup& group : groups_) {
    resolve_tail(group, context);
    place_layers(group);
  }
  for (const IndexShape& layer : shape_.index_layers) {
    place_index_layer(layer);
  }
  for (const std::size_t floats : shape_.recurrent_floats) {
    recurrent_offsets_.push_back(recurrent_bytes_);
    recurrent_bytes_ += round_up(floats * sizeof(float), 64);
  }
}

void CacheLayout::check_settings() {
  ensure(std::ranges::is_sorted(shape_.kv_layers, {}, &KvShape::drafts),
         "a drafter's layers come last");
  const std::size_t own = shape_.own_layers().size();
  if (settings_.layers.size() == 1) {
    settings_.layers.resize(std::max<std::size_t>(own, 1), LayerTypes(settings_.layers.front()));
  } else if (settings_.layers.size() != own || own == 0) {
    fail(ErrorCode::kInvalidArgument,
         "the cache setting is for {} attention layers, and this model has {}; tune this model",
         settings_.layers.size(), own);
  }
  for (std::size_t layer = 0; layer < shape_.kv_layers.size(); ++layer) {
    if (layer < own && shape_.kv_layers[layer].window > 0 && settings_.window_types) {
      settings_.layers[layer] = *settings_.window_types;
    }
    check_fit(asked_types(layer).keys, shape_.kv_layers[layer].head_size);
    check_fit(asked_types(layer).values, shape_.kv_layers[layer].head_size);
  }
  const CacheType tail_type = settings_.tail_type.value_or(CacheType::kF16);
  if (tail_type != CacheType::kF16 && tail_type != CacheType::kBf16) {
    fail(ErrorCode::kInvalidArgument, "the tail cannot be of type {}; use f16 or bf16",
         describe(tail_type).name);
  }
}

LayerTypes CacheLayout::asked_types(std::size_t layer) const {
  return shape_.kv_layers[layer].drafts ? settings_.draft_types : settings_.layers[layer];
}

void CacheLayout::form_groups() {
  std::map<std::pair<bool, std::size_t>, std::vector<std::size_t>> members;
  for (std::size_t layer = 0; layer < shape_.kv_layers.size(); ++layer) {
    members[{shape_.kv_layers[layer].drafts, shape_.kv_layers[layer].window}].push_back(layer);
  }
  if (shape_.own_layers().empty()) {
    members.try_emplace({false, 0});
  }
  for (auto& [key, layers] : members) {
    const std::size_t index = groups_.size();
    groups_.push_back(
        {.index = index, .window = key.second, .drafts = key.first, .layers = std::move(layers)});
  }
}

void CacheLayout::resolve_tail(PageGroup& group, std::size_t context) const {
  const auto uses = [&](CacheFamily family) {
    return std::ranges::any_of(group.layers, [&](std::size_t layer) {
      const LayerTypes types = asked_types(layer);
      return describe(types.keys).family == family || describe(types.values).family == family;
    });
  };
  const bool kvarn = uses(CacheFamily::kKvarn);
  const bool slides = group.window > 0;
  group.tail_type = settings_.tail_type.value_or(kvarn ? CacheType::kF16 : CacheType::kBf16);
  if (!group.drafts) {
    group.requested_tail = slides ? settings_.window_tail_tokens.value_or(settings_.tail_tokens)
                                  : settings_.tail_tokens;
  }
  if (!kvarn && !uses(CacheFamily::kBlock)) {
    return;
  }
  const std::size_t reach = slides ? std::min(context, group.window) : context;
  const std::size_t wanted = group.requested_tail;
  group.effective_tail =
      std::min(reach, kvarn ? round_up(std::max(wanted, kPageTokens), kPageTokens) : wanted);
  group.is_plain = group.effective_tail == reach;
  if (!group.is_plain) {
    group.has_sink = !slides && (kvarn || (settings_.sink && !group.drafts));
    group.seals_pages = kvarn;
  }
}

void CacheLayout::place_layers(PageGroup& group) {
  const LayerTypes exact{group.tail_type, group.tail_type};
  for (const std::size_t index : group.layers) {
    const KvShape& shape = shape_.kv_layers[index];
    const auto append = [&](LayerTypes types, std::size_t& page_bytes) {
      const std::size_t keys = Tile{types.keys, Side::kKeys, shape.head_size}.bytes();
      const std::size_t head = keys + Tile{types.values, Side::kValues, shape.head_size}.bytes();
      return Place{types, std::exchange(page_bytes, page_bytes + shape.heads * head), keys, head};
    };
    Layer& layer = layers_[index];
    layer.group = group.index;
    layer.record = append(group.is_plain ? exact : asked_types(index), group.record_bytes);
    group.record_key_bytes += shape.heads * layer.record.key_bytes;
    if (group.tail() > 0 || group.has_sink) {
      layer.exact = append(exact, group.exact_bytes);
    }
  }
}

void CacheLayout::place_index_layer(const IndexShape& shape) {
  if (groups_.back().index_layers.empty() || groups_.back().drafts != shape.drafts) {
    groups_.push_back({.index = groups_.size(), .drafts = shape.drafts});
  }
  PageGroup& group = groups_.back();
  const CacheType asked = (shape.drafts ? settings_.draft_types : settings_.layers.front()).keys;
  const Tile keys{asked == CacheType::kF32 ? asked : CacheType::kF16, Side::kKeys, shape.head_size,
                  nullptr, kPageTokens / shape.block_tokens};
  group.index_layers.push_back(index_places_.size());
  index_places_.push_back({group.records(), keys, group.record_bytes});
  group.record_bytes += keys.bytes();
  group.record_key_bytes = group.record_bytes;
}

std::span<const PageGroup> CacheLayout::own_groups() const {
  return {groups_.begin(), std::ranges::find_if(groups_, [](const PageGroup& group) {
            return group.drafts || !group.index_layers.empty();
          })};
}

bool CacheLayout::can_be_cut_anywhere() const {
  return recurrent_bytes_ == 0 && std::ranges::all_of(groups_, [](const PageGroup& group) {
           return group.window == 0 && group.exact_bytes == 0;
         });
}

std::size_t CacheLayout::page_bytes(PageKind kind) const {
  return kind.is_exact() ? groups_[kind.group].exact_bytes : groups_[kind.group].record_bytes;
}

std::size_t CacheLayout::record_bytes() const {
  std::size_t bytes = 0;
  for (const PageGroup& group : own_groups()) {
    bytes += group.record_bytes;
  }
  return bytes;
}

CacheBytes CacheLayout::components(std::size_t tokens) const {
  CacheBytes bytes{.recurrent = tokens > 0 ? recurrent_bytes_ : 0};
  for (const PageGroup& group : groups_) {
    bytes += group.components(tokens);
  }
  return bytes;
}

std::size_t CacheLayout::window_bytes(std::size_t tokens) const {
  std::size_t bytes = 0;
  for (const PageGroup& group : groups_) {
    bytes += group.window > 0 ? group.components(tokens).total() : 0;
  }
  return bytes;
}

std::size_t CacheLayout::peak_bytes(std::size_t tokens, std::size_t step_rows) const {
  std::size_t bytes = tokens > 0 ? recurrent_bytes_ : 0;
  for (const PageGroup& group : groups_) {
    bytes += group.peak_bytes(tokens, step_rows);
  }
  return bytes;
}

HeadPage CacheLayout::head(PageKind kind, std::byte* page, std::size_t layer,
                           std::size_t head) const {
  const Place& place = kind.is_exact() ? layers_[layer].exact : layers_[layer].record;
  const std::size_t head_size = shape_.kv_layers[layer].head_size;
  std::byte* keys = page + place.offset + head * place.head_bytes;
  return {{place.types.keys, Side::kKeys, head_size, keys},
          {place.types.values, Side::kValues, head_size, keys + place.key_bytes}};
}

Tile CacheLayout::index_keys(std::byte* page, std::size_t layer) const {
  Tile keys = index_places_[layer].keys;
  keys.data = page + index_places_[layer].offset;
  return keys;
}

std::size_t CacheLayout::rotation(std::size_t layer, Side side) const {
  const LayerTypes types = record_types(layer);
  const CacheFamily family = describe(side == Side::kKeys ? types.keys : types.values).family;
  const std::size_t head_size = shape_.kv_layers[layer].head_size;
  if (family == CacheFamily::kFloat || head_size % 64 != 0) {
    return 1;
  }
  const bool narrow = family == CacheFamily::kBlock && side == Side::kValues;
  return narrow ? 64 : std::size_t{1} << std::countr_zero(head_size);
}

float* CacheLayout::recurrent(std::byte* state, std::size_t layer) const {
  return reinterpret_cast<float*>(state + recurrent_offsets_[layer]);
}

void CacheLayout::copy_tokens(PageKind kind, std::byte* from, std::byte* to,
                              std::size_t tokens) const {
  for (const std::size_t layer : groups_[kind.group].layers) {
    for (std::size_t index = 0; index < shape_.kv_layers[layer].heads; ++index) {
      const HeadPage source = head(kind, from, layer, index);
      const HeadPage target = head(kind, to, layer, index);
      source.keys.copy_tokens(tokens, target.keys);
      source.values.copy_tokens(tokens, target.values);
    }
  }
  for (const std::size_t layer : groups_[kind.group].index_layers) {
    index_keys(from, layer)
        .copy_tokens(tokens / shape_.index_layers[layer].block_tokens, index_keys(to, layer));
  }
}

}  // namespace cairn
