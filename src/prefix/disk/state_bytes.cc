#include "prefix/disk/state_bytes.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "kv/remote_state.h"

namespace cairn {
namespace {

void clear_floats_beyond(const Tile& tile, std::size_t tokens) {
  constexpr std::size_t kPanel = Tile::kFloatPanelColumns;
  const std::size_t size = describe(tile.type).bits / 8;
  const std::size_t used_rows = tile.side == Side::kKeys ? tile.rows() : tokens;
  const std::size_t used_columns = tile.side == Side::kKeys ? tokens : tile.columns();
  for (std::size_t first = 0; first < tile.columns(); first += kPanel) {
    const std::size_t used_lanes = std::clamp(used_columns, first, first + kPanel) - first;
    for (std::size_t row = used_lanes == kPanel ? used_rows : 0; row < tile.rows(); ++row) {
      const std::size_t kept = row < used_rows ? used_lanes : 0;
      std::memset(tile.data + (tile.float_index(row, first) + kept) * size, 0,
                  (kPanel - kept) * size);
    }
  }
}

void clear_block_row(const CodeMatrix& part, Side side, std::size_t token) {
  constexpr std::array<std::uint8_t, CodeMatrix::kStripRows> kZeros = {};
  if (side == Side::kKeys) {
    part.set_down(0, token, kZeros.data());
  } else {
    part.set_across(token, 0, kZeros.data());
  }
  // In a block type every field belongs to a token.
  for (std::uint16_t* field :
       {part.row_scales, part.row_zeros, part.column_scales, part.column_zeros}) {
    if (field != nullptr) {
      field[token] = 0;
    }
  }
}

void clear_beyond(const Tile& tile, std::size_t tokens) {
  if (tile.is_float()) {
    clear_floats_beyond(tile, tokens);
    return;
  }
  ensure(tokens == kPageTokens || describe(tile.type).family == CacheFamily::kBlock,
         "only block types have open records");
  for (std::size_t part = 0; part < tile.parts(); ++part) {
    for (std::size_t token = tokens; token < kPageTokens; ++token) {
      clear_block_row(tile.part(part), tile.side, token);
    }
  }
}

}  // namespace

std::vector<HeldPage> held_pages(const SequenceState& state) {
  std::vector<HeldPage> held;
  for (const PageKind kind : state.kinds()) {
    const auto pages = state.pages(kind);
    for (std::size_t index = 0; index < pages.size(); ++index) {
      if (pages[index]) {
        const std::size_t tokens = std::min(kPageTokens, state.length() - index * kPageTokens);
        held.push_back({kind, index, tokens, pages[index].get()});
      }
    }
  }
  return held;
}

std::string clean_copy(const CacheLayout& layout, const HeldPage& page) {
  std::string copy(page.memory->as<char>(), page.memory->size());
  auto* bytes = reinterpret_cast<std::byte*>(copy.data());
  const std::vector<KvShape>& layers = layout.shape().kv_layers;
  for (const std::size_t layer : layout.groups()[page.kind.group].layers) {
    for (std::size_t index = 0; index < layers[layer].heads; ++index) {
      const HeadPage head = layout.head(page.kind, bytes, layer, index);
      clear_beyond(head.keys, page.tokens);
      clear_beyond(head.values, page.tokens);
    }
  }
  for (const std::size_t layer : layout.groups()[page.kind.group].index_layers) {
    clear_beyond(layout.index_keys(bytes, layer),
                 page.tokens / layout.shape().index_layers[layer].block_tokens);
  }
  return copy;
}

std::size_t stored_recurrent_bytes(const CacheLayout& layout) {
  const std::vector<std::size_t>& floats = layout.shape().recurrent_floats;
  return std::reduce(floats.begin(), floats.end()) * sizeof(float);
}

void write_recurrent(SectionWriter& writer, const CacheLayout& layout, const SequenceState& state) {
  bring_home(state.recurrent());
  const std::vector<std::size_t>& floats = layout.shape().recurrent_floats;
  for (std::size_t layer = 0; layer < floats.size(); ++layer) {
    const float* values = layout.recurrent(state.recurrent()->data(), layer);
    writer.write(bytes_of(std::span(values, floats[layer])));
  }
}

void read_recurrent(SectionReader& reader, const CacheLayout& layout, const SequenceState& state) {
  const std::vector<std::size_t>& floats = layout.shape().recurrent_floats;
  for (std::size_t layer = 0; layer < floats.size(); ++layer) {
    reader.read(layout.recurrent(state.recurrent()->data(), layer), floats[layer] * sizeof(float));
  }
}

}  // namespace cairn
