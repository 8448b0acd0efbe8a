#include "kv/cache_layout.h"

#include <gmock/gmock.h>

#include <random>
#include <vector>

#include "base/error.h"
#include "kv/step.h"

namespace cairn {
namespace {

using enum CacheType;
using testing::HasSubstr;
using testing::ThrowsMessage;

CacheLayout layout_of(const CacheSettings& settings, std::size_t head_size = 128,
                      std::size_t context = CacheLayout::kAnyContext) {
  return CacheLayout({{{2, head_size}, {2, head_size}}, {}}, settings, context);
}

double bits_a_value(CacheType type, Side side, std::size_t head_size) {
  return static_cast<double>(8 * Tile{type, side, head_size}.bytes()) /
         static_cast<double>(kPageTokens * head_size);
}

TEST(CacheLayout, RecordsTakeTheirCodesAndScalesAndNothingMore) {
  for (const CacheTypeInfo& info : cache_types()) {
    const double overhead = info.family == CacheFamily::kKvarn   ? 0.375
                            : info.family == CacheFamily::kFloat ? 0
                                                                 : (info.has_minimum ? 1 : 0.5);
    for (const std::size_t head_size : {128U, 256U, 512U}) {
      for (const Side side : {Side::kKeys, Side::kValues}) {
        EXPECT_EQ(bits_a_value(info.type, side, head_size),
                  static_cast<double>(info.bits) + overhead)
            << info.name;
      }
    }
  }
  EXPECT_EQ(bits_a_value(kKvarn4, Side::kKeys, 64), 4.5);
  EXPECT_EQ(bits_a_value(kKvarn4, Side::kValues, 64), 4.625);
}

TEST(CacheLayout, Kvarn4AtDepth8192IsUnderAThirdOfF16) {
  for (std::size_t tokens = 8192; tokens <= 8192 + kPageTokens; ++tokens) {
    EXPECT_LE(100 * layout_of({{{kKvarn4, kKvarn4}}}).sequence_bytes(tokens),
              32 * layout_of({}).sequence_bytes(tokens));
  }
}

TEST(CacheLayout, RoundsAndCapsTheTail) {
  const auto effective = [](CacheType type, std::size_t tail) {
    return layout_of({{{type, type}}, tail}, 128, 1000).groups()[0].effective_tail;
  };
  EXPECT_EQ(effective(kKvarn4, 0), 128);
  EXPECT_EQ(effective(kKvarn4, 129), 256);
  EXPECT_EQ(effective(kKvarn4, 900), 1000);
  EXPECT_EQ(effective(kQ40, 0), 0);
  EXPECT_EQ(effective(kQ40, 129), 129);
  EXPECT_EQ(effective(kQ40, 5000), 1000);
  EXPECT_EQ(effective(kF16, 129), 0);
  EXPECT_EQ(layout_of({{{kKvarn4, kKvarn4}}}).groups()[0].tail_type, kF16);
  EXPECT_EQ(layout_of({{{kQ40, kQ40}}, 64}).groups()[0].tail_type, kBf16);
}

TEST(CacheLayout, ATailThatCoversTheContextIsAPlain16BitCache) {
  for (const CacheType type : {kKvarn2, kQ40}) {
    const CacheLayout layout = layout_of({{{type, type}}, 1024}, 128, 1024);
    EXPECT_EQ(layout.sequence_bytes(1024), layout_of({}).sequence_bytes(1024));
    EXPECT_EQ(layout.rotation(0, Side::kKeys), 1);
  }
}

TEST(CacheLayout, RotatesQuantisedSidesWhen64DividesTheHead) {
  const auto widths = [](LayerTypes types, std::size_t head_size) {
    const CacheLayout layout = layout_of({{types}}, head_size);
    return std::pair(layout.rotation(1, Side::kKeys), layout.rotation(1, Side::kValues));
  };
  EXPECT_THAT(widths({kKvarn4, kKvarn2}, 256), testing::Pair(256, 256));
  EXPECT_THAT(widths({kQ80, kQ40}, 384), testing::Pair(128, 64));
  EXPECT_THAT(widths({kF16, kQ40}, 128), testing::Pair(1, 64));
  EXPECT_THAT(widths({kQ80, kQ80}, 96), testing::Pair(1, 1));
}

TEST(CacheLayout, RefusesWhatItCannotStoreByName) {
  EXPECT_THAT([] { layout_of({{{kKvarn4, kKvarn4}}}, 96); },
              ThrowsMessage<Error>(HasSubstr("kvarn4 needs a head size of 64, 128, 256 or 512")));
  EXPECT_THAT([] { layout_of({{{kF16, kQ40}}}, 80); },
              ThrowsMessage<Error>(HasSubstr("q4_0 needs a head size that 32 divides")));
  EXPECT_THAT([] { layout_of({{{}, {}, {}}}); },
              ThrowsMessage<Error>(HasSubstr("for 3 attention layers, and this model has 2")));
  EXPECT_THAT([] { layout_of({{{kQ40, kQ40}}, 8, kQ80}); },
              ThrowsMessage<Error>(HasSubstr("tail cannot be of type q8_0")));
}

TEST(CacheLayout, ItsSizesAreWhatSequencesAllocate) {
  std::mt19937 random(1);
  for (const CacheType type : {kF16, kQ40, kKvarn3}) {
    for (const std::size_t tail : {0U, 1U, 2U, 128U, 129U, 300U}) {
      for (const std::size_t most_rows : {1U, 130U, 300U}) {
        PagePool pool(layout_of({{{type, type}}, tail, kF16, random() % 2 == 0}, 64));
        const CacheLayout& layout = pool.layout();
        SequenceState state;
        while (state.length() < 900) {
          Step step(pool);
          step.add(state, std::vector<Token>(1 + random() % most_rows), Logits::kNone);
          step.commit();
          ASSERT_EQ(pool.used_bytes(), layout.sequence_bytes(state.length()));
          ASSERT_EQ(pool.used_bytes(), state.bytes());
          ASSERT_LE(pool.most_used_bytes(), layout.peak_bytes(state.length(), most_rows));
        }
      }
    }
  }
}

}  // namespace
}  // namespace cairn
