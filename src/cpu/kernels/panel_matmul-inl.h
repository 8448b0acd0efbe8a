// Products with quantised weights, repacked into panels of kLanes rows.
//
// A panel is its blocks in column order; a block is its scales, then its strips. A Format says how
// one weight type fills them:
//
//   Arithmetic                   SmallBlocks or SuperBlocks, shared by types that multiply alike
//   kType, read                  the file's blocks
//   kScaleBytes, write_scales, load_scales
//   kStripBytes, write_strip, quad
//
// Few tokens read the panels directly. Many tokens first unpack a chunk of the tile into scratch.
// Both run the same Arithmetic block after block, which gives them the same bits.
#if defined(CAIRN_CPU_KERNELS_PANEL_MATMUL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CAIRN_CPU_KERNELS_PANEL_MATMUL_INL_H
#undef CAIRN_CPU_KERNELS_PANEL_MATMUL_INL_H
#else
#define CAIRN_CPU_KERNELS_PANEL_MATMUL_INL_H
#endif

#include "base/arithmetic.h"
#include "cpu/kernels/block_formats.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/quads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {

inline constexpr std::size_t kTilePanels = kTileRows / kLanes;
inline constexpr std::size_t kPanelsAtOnce = 2;
// From here on, unpacking once costs less than doing so in each pass.
inline constexpr std::size_t kManyTokens = kLanes > 8 ? 25 : 12;
// The most tokens whose sums stay in registers. One pass hides its arithmetic behind the reading.
inline constexpr std::size_t kWidestPass = kLanes > 8 ? 8 : 4;
inline constexpr std::size_t kPrefetchBytes = 2048;

// The strips of a type whose codes are used as they are stored.
template <std::size_t kBits>
struct PlainStrips {
  static constexpr std::size_t kStripBytes = Planes<kBits>::kBytes;

  static void write_strip(const std::uint8_t* codes, std::size_t lane, std::uint8_t* strip) {
    Planes<kBits>::write(codes, lane, strip);
  }
  HWY_INLINE U8 quad(const std::uint8_t* strip, std::size_t index) const {
    return Planes<kBits>::quad(strip, index);
  }
};

// The strips of a type whose 4-bit codes index kValues, which are raised by kOffset.
template <const std::array<int, 16>& kValues, int kOffset>
struct TableStrips : PlainStrips<4> {
  HWY_INLINE U8 quad(const std::uint8_t* strip, std::size_t index) const {
    return hn::TableLookupBytes(table_of<kValues, kOffset>(), Planes<4>::quad(strip, index));
  }
};

inline constexpr std::size_t kHalvesBytes = kLanes * sizeof(std::uint16_t);

HWY_INLINE void write_half(std::uint16_t bits, std::size_t lane, std::uint8_t* halves) {
  std::memcpy(halves + lane * sizeof(bits), &bits, sizeof(bits));
}

HWY_INLINE F32 load_halves(const std::uint8_t* halves) {
  return load_f16(reinterpret_cast<const std::uint16_t*>(halves));
}

// One chunk of one panel, a byte a code.
template <class Arithmetic>
struct UnpackedChunk {
  U8 quads[kChunkColumns / kStripColumns][kStripQuads];
  typename Arithmetic::Scales scales[kChunkColumns / Arithmetic::kColumns];
};

template <class Arithmetic, std::size_t kTokens>
HWY_NOINLINE void add_unpacked(const UnpackedChunk<Arithmetic>* chunks, std::size_t panels,
                               std::size_t blocks, const InputChunk* tokens, float* output) {
  constexpr std::size_t kStrips = Arithmetic::kColumns / kStripColumns;
  for (std::size_t first = 0; first < panels; first += kPanelsAtOnce) {
    for (std::size_t block = 0; block < blocks; ++block) {
      Arithmetic::template add_block<kPanelsAtOnce, kTokens>(
          [&](std::size_t panel, std::size_t strip, std::size_t index) CAIRN_INLINE_LAMBDA {
            return chunks[first + panel].quads[block * kStrips + strip][index];
          },
          [&](std::size_t panel) -> const auto& { return chunks[first + panel].scales[block]; },
          tokens, block, output + first * kLanes);
    }
  }
}

template <class Format>
class PanelMatmul {
 public:
  static MatmulKernel kernel() {
    return {Format::kType, Arithmetic::kInput, multiply, packed_bytes, pack};
  }

 private:
  using Arithmetic = typename Format::Arithmetic;
  using Unpacked = UnpackedChunk<Arithmetic>;

  static constexpr std::size_t kStrips = Arithmetic::kColumns / kStripColumns;
  static constexpr std::size_t kChunkBlocks = kChunkColumns / Arithmetic::kColumns;
  static constexpr std::size_t kBlockBytes = Format::kScaleBytes + kStrips * Format::kStripBytes;
  static_assert(kTilePanels * sizeof(Unpacked) <= kMatmulScratchBytes);

  static std::size_t packed_bytes(std::size_t rows, std::size_t columns) {
    return round_up(rows, kPanelsAtOnce * kLanes) / kLanes * (columns / Arithmetic::kColumns) *
           kBlockBytes;
  }

  static void pack(const std::byte* source, std::size_t rows, std::size_t columns,
                   std::byte* packed) {
    const std::size_t blocks = columns / Arithmetic::kColumns;
    const std::size_t source_bytes = ggml_type_size(Format::kType);
    PlainBlock plain = {};
    for (std::size_t row = 0; row < rows; ++row) {
      auto* block = reinterpret_cast<std::uint8_t*>(packed) + row / kLanes * blocks * kBlockBytes;
      for (std::size_t index = 0; index < blocks; ++index) {
        Format::read(reinterpret_cast<const std::uint8_t*>(source), plain);
        Format::write_scales(plain, row % kLanes, block);
        for (std::size_t strip = 0; strip < kStrips; ++strip) {
          Format::write_strip(plain.codes + strip * kStripColumns, row % kLanes,
                              block + Format::kScaleBytes + strip * Format::kStripBytes);
        }
        source += source_bytes;
        block += kBlockBytes;
      }
    }
  }

  template <std::size_t kTokens>
  static HWY_NOINLINE void add_panel(const std::uint8_t* block, std::size_t blocks,
                                     const InputChunk* tokens, std::size_t stride, float* output) {
    const Format format;
    for (std::size_t index = 0; index < blocks; ++index, block += kBlockBytes) {
      const typename Arithmetic::Scales scales = Format::load_scales(block);
      CAIRN_UNROLL
      for (std::size_t line = 0; line < Format::kScaleBytes; line += kCacheLineBytes) {
        prefetch(block + line, kPrefetchBytes);
      }
      Arithmetic::template add_block<1, kTokens>(
          [&](std::size_t, std::size_t strip, std::size_t quad) CAIRN_INLINE_LAMBDA {
            const std::uint8_t* codes = block + Format::kScaleBytes + strip * Format::kStripBytes;
            if (quad * kCacheLineBytes < Format::kStripBytes) {
              prefetch(codes + quad * kCacheLineBytes, kPrefetchBytes);
            }
            return format.quad(codes, quad);
          },
          [&](std::size_t) -> const auto& { return scales; },
          tokens + index / kChunkBlocks * stride, index % kChunkBlocks, output);
    }
  }

  static void multiply_few(const MatmulTile& tile) {
    const std::size_t blocks = tile.columns / Arithmetic::kColumns;
    const auto* panel = reinterpret_cast<const std::uint8_t*>(tile.weights);
    for (std::size_t row = 0; row < tile.rows; row += kLanes, panel += blocks * kBlockBytes) {
      for (std::size_t token = 0; token < tile.tokens;) {
        const std::size_t left = tile.tokens - token;
        const bool wide = left + kSpareTokens >= kWidestPass;
        const auto add = wide        ? add_panel<kWidestPass>
                         : left == 1 ? add_panel<1>
                         : left == 2 ? add_panel<2>
                                     : add_panel<4>;
        add(panel, blocks, tile.chunks + token, tile.tokens, tile.output + token * kTileRows + row);
        token += wide ? kWidestPass : 4;
      }
    }
  }

  static void unpack(const std::uint8_t* block, std::size_t blocks, Unpacked& chunk) {
    const Format format;
    for (std::size_t index = 0; index < blocks; ++index, block += kBlockBytes) {
      chunk.scales[index] = Format::load_scales(block);
      for (std::size_t strip = 0; strip < kStrips; ++strip) {
        const std::uint8_t* codes = block + Format::kScaleBytes + strip * Format::kStripBytes;
        CAIRN_UNROLL
        for (std::size_t quad = 0; quad < kStripQuads; ++quad) {
          if (quad * kCacheLineBytes < Format::kStripBytes) {
            prefetch(codes + quad * kCacheLineBytes, kChunkBlocks * kBlockBytes);
          }
          chunk.quads[index * kStrips + strip][quad] = format.quad(codes, quad);
        }
      }
    }
  }

  static void multiply_many(const MatmulTile& tile) {
    constexpr std::size_t kTokens = Arithmetic::kTokensAtOnce;
    const std::size_t row_blocks = tile.columns / Arithmetic::kColumns;
    const std::size_t panels = round_up(tile.rows, kPanelsAtOnce * kLanes) / kLanes;
    const auto* weights = reinterpret_cast<const std::uint8_t*>(tile.weights);
    auto* chunks = reinterpret_cast<Unpacked*>(tile.scratch);
    for (std::size_t first = 0; first < row_blocks; first += kChunkBlocks) {
      const std::size_t blocks = std::min(kChunkBlocks, row_blocks - first);
      for (std::size_t panel = 0; panel < panels; ++panel) {
        unpack(weights + (panel * row_blocks + first) * kBlockBytes, blocks, chunks[panel]);
      }
      const InputChunk* tokens = tile.chunks + first / kChunkBlocks * tile.tokens;
      for (std::size_t token = 0; token < tile.tokens;) {
        const bool whole = token + kTokens <= tile.tokens + kSpareTokens;
        const auto add = whole ? add_unpacked<Arithmetic, kTokens> : add_unpacked<Arithmetic, 2>;
        add(chunks, panels, blocks, tokens + token, tile.output + token * kTileRows);
        token += whole ? kTokens : 2;
      }
    }
  }

  static void multiply(const MatmulTile& tile) {
    std::fill_n(tile.output, (tile.tokens + kSpareTokens) * kTileRows, 0.0F);
    if (tile.tokens < kManyTokens) {
      multiply_few(tile);
    } else {
      multiply_many(tile);
    }
  }
};

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
