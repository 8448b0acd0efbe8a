// Tiles of F32, F16 and BF16.

#include <algorithm>
#include <array>

#include "cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/float_tiles.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/float_types-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {
namespace {

constexpr std::size_t kProductsAtOnce = 6;
constexpr std::size_t kPanelColumns = Tile::kFloatPanelColumns;

template <class Type>
void write_row(const float* row, const Tile& tile, std::size_t token) {
  auto* stored = reinterpret_cast<typename Type::Stored*>(tile.data);
  for_each_vector(tile.head_size, [&](std::size_t first, auto lanes) HWY_ATTR {
    if (tile.side == Side::kValues) {
      Type::store(lanes.load(row + first), stored + tile.float_index(token, first));
      return;
    }
    typename Type::Stored rounded[kLanes];
    Type::store(lanes.load(row + first), rounded);
    auto* column = stored + tile.float_index(first, token);
    for (std::size_t lane = 0; lane < std::min(kLanes, tile.head_size - first); ++lane) {
      column[lane * kPanelColumns] = rounded[lane];
    }
  });
}

template <class Type, std::size_t kProducts>
void multiply_together(const Tile& tile, const TileProduct* products, std::ptrdiff_t ahead) {
  // As many as the registers and a panel hold.
  constexpr std::size_t kVectors =
      std::min<std::size_t>(kProducts <= 2 ? 4 : 2, kPanelColumns / kLanes);
  constexpr std::size_t kRowBytes = kVectors * kLanes * sizeof(typename Type::Stored);
  const bool keys = tile.side == Side::kKeys;
  const auto [begin, end] = token_range({products, kProducts});
  const std::size_t first_row = keys ? 0 : begin;
  const std::size_t end_row = keys ? tile.head_size : end;
  for (std::size_t column = keys ? begin / kPanelColumns * kPanelColumns : 0;
       column < (keys ? end : tile.head_size); column += kVectors * kLanes) {
    const auto* stored =
        reinterpret_cast<const typename Type::Stored*>(tile.data) + tile.float_index(0, column);
    F32 sums[kProducts][kVectors];
    set_zero(sums);
    for (std::size_t row = first_row; row < end_row; ++row) {
      CAIRN_UNROLL
      for (std::size_t line = 0; line < kRowBytes; line += kCacheLineBytes) {
        prefetch_far(stored + row * kPanelColumns, ahead + static_cast<std::ptrdiff_t>(line));
      }
      F32 entries[kVectors];
      CAIRN_UNROLL
      for (std::size_t vector = 0; vector < kVectors; ++vector) {
        entries[vector] = Type::load(stored + row * kPanelColumns + vector * kLanes, Whole());
      }
      CAIRN_UNROLL
      for (std::size_t index = 0; index < kProducts; ++index) {
        const F32 factor = hn::Set(kF32, products[index].factors[row]);
        CAIRN_UNROLL
        for (std::size_t vector = 0; vector < kVectors; ++vector) {
          sums[index][vector] = hn::MulAdd(factor, entries[vector], sums[index][vector]);
        }
      }
    }
    CAIRN_UNROLL
    for (std::size_t index = 0; index < kProducts; ++index) {
      CAIRN_UNROLL
      for (std::size_t vector = 0; vector < kVectors; ++vector) {
        hn::StoreU(sums[index][vector], kF32, products[index].output + column + vector * kLanes);
      }
    }
  }
}

template <class Type>
void multiply(const Tile& tile, std::span<const TileProduct> products, std::ptrdiff_t ahead) {
  static constexpr std::array kByCount = {multiply_together<Type, 1>, multiply_together<Type, 2>,
                                          multiply_together<Type, 3>, multiply_together<Type, 4>,
                                          multiply_together<Type, 5>, multiply_together<Type, 6>};
  while (!products.empty()) {
    const std::size_t count = even_share(products.size(), kProductsAtOnce);
    products = products.subspan(count);
    kByCount[count - 1](tile, products.data() - count, products.empty() ? ahead : 0);
  }
}

}  // namespace

void write_floats(const float* row, const Tile& tile, std::size_t token) {
  const auto write = tile.type == CacheType::kF16    ? write_row<F16Type>
                     : tile.type == CacheType::kBf16 ? write_row<Bf16Type>
                                                     : write_row<F32Type>;
  write(row, tile, token);
}

void multiply_float_tile(const Tile& tile, std::span<const TileProduct> products,
                         std::ptrdiff_t ahead) {
  const auto run = tile.type == CacheType::kF16    ? multiply<F16Type>
                   : tile.type == CacheType::kBf16 ? multiply<Bf16Type>
                                                   : multiply<F32Type>;
  run(tile, products, ahead);
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
