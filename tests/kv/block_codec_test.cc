#include "kv/block_codec.h"

#include <ggml.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "base/buffer.h"

namespace cairn {
namespace {

using enum CacheType;

constexpr std::size_t kHeadSize = 64;

std::vector<float> random_page() {
  std::mt19937 random(3);
  std::normal_distribution<float> normal;
  std::vector<float> values(kPageTokens * kHeadSize);
  for (float& value : values) {
    value = normal(random);
  }
  return values;
}

// Over memory that held something else, as a reused page does.
std::vector<float> round_trip(CacheType type, Side side, const std::vector<float>& values) {
  Tile tile{type, side, kHeadSize};
  const Buffer memory(tile.bytes());
  std::fill_n(memory.data(), memory.size(), std::byte{0xFF});
  tile.data = memory.data();
  for (std::size_t token = 0; token < kPageTokens; ++token) {
    encode_block_row(&values[token * kHeadSize], tile, token);
  }
  std::vector<float> decoded(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    decoded[index] = tile.decode(index / kHeadSize, index % kHeadSize);
  }
  return decoded;
}

double squared_error(const std::vector<float>& left, const std::vector<float>& right) {
  double sum = 0;
  for (std::size_t index = 0; index < left.size(); ++index) {
    sum += std::pow(left[index] - right[index], 2);
  }
  return sum / static_cast<double>(left.size());
}

TEST(BlockCodec, RoundsAsGgmlDoes) {
  const std::vector<float> values = random_page();
  for (const auto& [ours, theirs] :
       {std::pair(kQ80, GGML_TYPE_Q8_0), std::pair(kQ51, GGML_TYPE_Q5_1),
        std::pair(kQ50, GGML_TYPE_Q5_0), std::pair(kQ41, GGML_TYPE_Q4_1),
        std::pair(kQ40, GGML_TYPE_Q4_0), std::pair(kIq4Nl, GGML_TYPE_IQ4_NL)}) {
    std::vector<float> encoded(values.size());
    std::vector<float> expected(values.size());
    const auto count = static_cast<std::int64_t>(values.size());
    ggml_get_type_traits(theirs)->from_float_ref(values.data(), encoded.data(), count);
    ggml_get_type_traits(theirs)->to_float(encoded.data(), expected.data(), count);
    for (const Side side : {Side::kKeys, Side::kValues}) {
      EXPECT_LT(squared_error(round_trip(ours, side, values), expected), 1e-12)
          << ggml_type_name(theirs);
    }
  }
}

TEST(BlockCodec, EachBitQuartersTheError) {
  const std::vector<float> values = random_page();
  for (const CacheTypeInfo& info : cache_types()) {
    if (info.family == CacheFamily::kBlock) {
      const std::vector<float> keys = round_trip(info.type, Side::kKeys, values);
      EXPECT_EQ(keys, round_trip(info.type, Side::kValues, values));
      const double scaled =
          std::ldexp(squared_error(keys, values), 2 * static_cast<int>(info.bits));
      EXPECT_NEAR(scaled, 2, 0.7) << info.name;
    }
  }
}

TEST(BlockCodec, StaysFiniteOnZerosAndHugeValues) {
  std::vector<float> values(kPageTokens * kHeadSize);
  values[40] = 1e9F;
  for (const CacheTypeInfo& info : cache_types()) {
    if (info.family == CacheFamily::kBlock) {
      const std::vector<float> decoded = round_trip(info.type, Side::kValues, values);
      EXPECT_EQ(decoded[0], 0) << info.name;
      EXPECT_TRUE(std::isfinite(decoded[40]) && decoded[40] > 6e4F) << info.name;
    }
  }
}

}  // namespace
}  // namespace cairn
