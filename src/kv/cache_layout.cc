#include "kv/cache_layout.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

bool uses(const CacheSettings& settings, CacheFamily family) {
  return std::ranges::any_of(settings.layers, [&](const LayerTypes& types) {
    return describe(types.keys).family == family || describe(types.values).family == family;
  });
}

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

CacheLayout::CacheLayout(StateShape shape, CacheSettings settings, std::size_t context)
    : shape_(std::move(shape)), settings_(std::move(settings)) {
  check_settings();
  resolve_tail(context);
  pages_[index_of(PageKind::kRecord)] = place_layers(tail_covers_context_);
  if (tail_ > 0 || has_sink_) {
    pages_[index_of(PageKind::kExact)] = place_layers(true);
  }
  for (const std::size_t floats : shape_.recurrent_floats) {
    recurrent_offsets_.push_back(recurrent_bytes_);
    recurrent_bytes_ += round_up(floats * sizeof(float), 64);
  }
}

void CacheLayout::check_settings() {
  const std::size_t layers = shape_.kv_layers.size();
  if (settings_.layers.size() == 1) {
    settings_.layers.resize(std::max<std::size_t>(layers, 1), LayerTypes(settings_.layers.front()));
  } else if (settings_.layers.size() != layers || layers == 0) {
    fail(ErrorCode::kInvalidArgument,
         "the cache setting is for {} attention layers, and this model has {}; tune this model",
         settings_.layers.size(), layers);
  }
  for (std::size_t layer = 0; layer < layers; ++layer) {
    check_fit(settings_.layers[layer].keys, shape_.kv_layers[layer].head_size);
    check_fit(settings_.layers[layer].values, shape_.kv_layers[layer].head_size);
  }
  const CacheType usual = uses(settings_, CacheFamily::kKvarn) ? CacheType::kF16 : CacheType::kBf16;
  const CacheType tail_type = settings_.tail_type.value_or(usual);
  if (tail_type != CacheType::kF16 && tail_type != CacheType::kBf16) {
    fail(ErrorCode::kInvalidArgument, "the tail cannot be of type {}; use f16 or bf16",
         describe(tail_type).name);
  }
  settings_.tail_type = tail_type;
}

void CacheLayout::resolve_tail(std::size_t context) {
  const bool kvarn = uses(settings_, CacheFamily::kKvarn);
  if (!kvarn && !uses(settings_, CacheFamily::kBlock)) {
    return;
  }
  const std::size_t wanted = settings_.tail_tokens;
  effective_tail_ =
      std::min(context, kvarn ? round_up(std::max(wanted, kPageTokens), kPageTokens) : wanted);
  tail_covers_context_ = effective_tail_ == context;
  if (!tail_covers_context_) {
    tail_ = effective_tail_;
    has_sink_ = kvarn || settings_.sink;
    seals_pages_ = kvarn;
  }
}

CacheLayout::PagePlaces CacheLayout::place_layers(bool in_tail_type) const {
  PagePlaces page;
  for (std::size_t layer = 0; layer < shape_.kv_layers.size(); ++layer) {
    const std::size_t heads = shape_.kv_layers[layer].heads;
    const std::size_t head_size = shape_.kv_layers[layer].head_size;
    const LayerTypes types = in_tail_type ? LayerTypes{*settings_.tail_type, *settings_.tail_type}
                                          : settings_.layers[layer];
    const std::size_t key_bytes = Tile{types.keys, Side::kKeys, head_size}.bytes();
    const std::size_t head_bytes = key_bytes + Tile{types.values, Side::kValues, head_size}.bytes();
    page.layers.push_back({types, page.bytes, key_bytes, head_bytes});
    page.key_bytes += heads * key_bytes;
    page.bytes += heads * head_bytes;
  }
  return page;
}

std::size_t CacheLayout::first_exact(std::size_t page, std::size_t position) const {
  if (has_sink_ && page == 0) {
    return 0;
  }
  const std::size_t start = page * kPageTokens;
  const std::size_t oldest = position + 1 - std::min(position + 1, tail_);
  return tail_ == 0 ? kPageTokens : std::clamp(oldest, start, start + kPageTokens) - start;
}

bool CacheLayout::writes(PageKind kind, std::size_t page, std::size_t length) const {
  const bool is_sink = has_sink_ && page == 0;
  if (kind == PageKind::kExact) {
    return is_sink || tail_ > 0;
  }
  return !is_sink && (!seals_pages_ || length >= (page + 1) * kPageTokens);
}

bool CacheLayout::keeps(PageKind kind, std::size_t page, std::size_t length) const {
  return kind == PageKind::kExact ? first_exact(page, length) < kPageTokens
                                  : writes(kind, page, length);
}

CacheBytes CacheLayout::components(std::size_t tokens) const {
  if (tokens == 0) {
    return {};
  }
  const std::size_t pages = divide_up(tokens, kPageTokens);
  const std::size_t sink = has_sink_ ? 1 : 0;
  const std::size_t records = std::max(seals_pages_ ? tokens / kPageTokens : pages, sink) - sink;
  const std::size_t behind_tail = (tokens + 1 - std::min(tokens + 1, tail_)) / kPageTokens;
  const std::size_t tail_pages = tail_ == 0 ? 0 : pages - std::max(behind_tail, sink);
  const PagePlaces& record = pages_[index_of(PageKind::kRecord)];
  return {records * record.key_bytes, records * (record.bytes - record.key_bytes),
          sink * page_bytes(PageKind::kExact), tail_pages * page_bytes(PageKind::kExact),
          recurrent_bytes_};
}

std::size_t CacheLayout::peak_bytes(std::size_t tokens, std::size_t step_rows) const {
  CacheBytes bytes = components(tokens);
  if (tail_ > 0 && tokens > 0) {
    // A step's rows and the first one's tail are exact together, wherever they fall in a page.
    const std::size_t window = divide_up(tail_ + step_rows - 2, kPageTokens) + 1;
    const std::size_t pages = divide_up(tokens, kPageTokens) - (has_sink_ ? 1 : 0);
    bytes.tail = std::min(window, pages) * page_bytes(PageKind::kExact);
  }
  return bytes.total();
}

HeadPage CacheLayout::head(PageKind kind, std::byte* page, std::size_t layer,
                           std::size_t head) const {
  const LayerPlace& place = pages_[index_of(kind)].layers[layer];
  const std::size_t head_size = shape_.kv_layers[layer].head_size;
  std::byte* keys = page + place.offset + head * place.head_bytes;
  return {{place.types.keys, Side::kKeys, head_size, keys},
          {place.types.values, Side::kValues, head_size, keys + place.key_bytes}};
}

std::size_t CacheLayout::rotation(std::size_t layer, Side side) const {
  const LayerTypes types = pages_[index_of(PageKind::kRecord)].layers[layer].types;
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
  for (std::size_t layer = 0; layer < shape_.kv_layers.size(); ++layer) {
    for (std::size_t index = 0; index < shape_.kv_layers[layer].heads; ++index) {
      const HeadPage source = head(kind, from, layer, index);
      const HeadPage target = head(kind, to, layer, index);
      source.keys.copy_tokens(tokens, target.keys);
      source.values.copy_tokens(tokens, target.values);
    }
  }
}

}  // namespace cairn
