#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "base/buffer.h"
#include "cpu/kernels/kernels.h"
#include "kv/published_kvarn.h"

namespace cairn {
namespace {

using enum CacheType;
using Values = std::function<float(std::size_t token, std::size_t channel)>;

constexpr std::size_t kHeadSize = 64;

struct Likeness {
  double error = 0;  // Σ (decoded - value)² / Σ value²
  double gain = 0;   // Σ decoded * value / Σ value²
};

Likeness encode(const Kernels& kernels, KvarnEncoder encoder, CacheType type, Side side,
                const Values& values) {
  Tile exact{kF16, side, kHeadSize};
  Tile record{type, side, kHeadSize};
  const Buffer memory(exact.bytes() + record.bytes());
  const Buffer scratch(kSealScratchBytes);
  exact.data = memory.data();
  record.data = memory.data() + exact.bytes();
  std::vector<float> row(kHeadSize);
  for (std::size_t token = 0; token < kPageTokens; ++token) {
    for (std::size_t channel = 0; channel < kHeadSize; ++channel) {
      row[channel] = values(token, channel);
    }
    kernels.attention.write_floats(row.data(), exact, token);
  }
  if (encoder == KvarnEncoder::kPublished) {
    encode_published_kvarn(exact, record, 0);
  } else {
    kernels.attention.seal(exact, record, 0, scratch.data());
  }
  Likeness sums;
  double squares = 1e-30;
  for (std::size_t index = 0; index < kPageTokens * kHeadSize; ++index) {
    const double value = exact.decode(index / kHeadSize, index % kHeadSize);
    const double decoded = record.decode(index / kHeadSize, index % kHeadSize);
    sums.error += (decoded - value) * (decoded - value);
    sums.gain += decoded * value;
    squares += value * value;
  }
  return {sums.error / squares, sums.gain / squares};
}

// Tokens and channels of different sizes.
Values uneven(float bias) {
  return [bias, random = std::mt19937(5), normal = std::normal_distribution<float>()](
             std::size_t token, std::size_t channel) mutable {
    const auto spread = static_cast<float>((2 + token % 3) * (2 + channel % 5));
    return spread * normal(random) + bias * (static_cast<float>(channel % 7) - 3);
  };
}

TEST(KvarnEncoder, BeatsThePublishedOneAtEveryWidthWithoutShrinkingValues) {
  for (const Kernels& kernels : supported_kernels()) {
    for (const auto& [type, most] :
         {std::pair(kKvarn2, 0.6), std::pair(kKvarn3, 0.8), std::pair(kKvarn4, 0.9),
          std::pair(kKvarn5, 0.95), std::pair(kKvarn6, 0.95), std::pair(kKvarn8, 1.0)}) {
      for (const Side side : {Side::kKeys, Side::kValues}) {
        SCOPED_TRACE(describe(type).name);
        const float bias = side == Side::kKeys ? 10 : 0;
        const Likeness ours = encode(kernels, KvarnEncoder::kRefit, type, side, uneven(bias));
        const Likeness published =
            encode(kernels, KvarnEncoder::kPublished, type, side, uneven(bias));
        EXPECT_LT(published.error, std::ldexp(5, -2 * static_cast<int>(describe(type).bits)));
        EXPECT_LT(ours.error, most * published.error);
        EXPECT_NEAR(ours.gain, 1, 1e-3);
      }
    }
  }
}

TEST(KvarnEncoder, CopesWithDegenerateTiles) {
  const std::vector<Values> tiles = {
      [](std::size_t, std::size_t) { return 0.0F; },
      [](std::size_t, std::size_t) { return -3.0F; },
      [](std::size_t, std::size_t channel) { return static_cast<float>(channel) - 20; },
      [](std::size_t token, std::size_t channel) { return token == 9 && channel == 2 ? 6e4F : 0; },
      [plain = uneven(0)](std::size_t token, std::size_t channel) {
        return token % 50 == 0 ? 0 : plain(token, channel);
      },
      [plain = uneven(0)](std::size_t token, std::size_t channel) {
        return (token == 3 ? 300.0F : 1.0F) * plain(token, channel);
      },
      [plain = uneven(0)](std::size_t token, std::size_t channel) {
        return 1e-5F * plain(token, channel);
      },
      [plain = uneven(0)](std::size_t token, std::size_t channel) {
        return 3e3F * plain(token, channel);
      },
  };
  for (const Kernels& kernels : supported_kernels()) {
    for (std::size_t index = 0; index < tiles.size(); ++index) {
      for (const Side side : {Side::kKeys, Side::kValues}) {
        EXPECT_LT(encode(kernels, KvarnEncoder::kRefit, kKvarn4, side, Values(tiles[index])).error,
                  0.02)
            << kernels.name << " tile " << index;
      }
    }
  }
}

}  // namespace
}  // namespace cairn
