#include "quality/base_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "base/error.h"
#include "support/temporary_folder.h"

namespace cairn {
namespace {

double log_sum_exp(const std::vector<float>& logits) {
  double sum = 0;
  for (const double logit : logits) {
    sum += std::exp(logit);
  }
  return std::log(sum);
}

TEST(BaseFile, ARowComparesAsPlainLoopsDoInALargeOddVocabulary) {
  constexpr std::size_t kVocabulary = 250'001;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> base(kVocabulary);
  std::vector<float> other(kVocabulary);
  for (std::size_t token = 0; token < kVocabulary; ++token) {
    base[token] = token + 1 == kVocabulary ? 16 : 3 * normal(random);
    other[token] = base[token] + normal(random) / 4 - 30;
  }
  const double base_norm = log_sum_exp(base);
  const double other_norm = log_sum_exp(other);
  double expected = 0;
  for (std::size_t token = 0; token < kVocabulary; ++token) {
    const double log_p = base[token] - base_norm;
    expected += log_p > -16 ? std::exp(log_p) * (log_p - other[token] + other_norm) : 0;
  }

  const TemporaryFolder folder;
  std::vector<std::uint16_t> row(base_row_words(kVocabulary));
  encode_base_row(base, measure_logits(base), row);
  BaseWriter writer(folder / "base", {3, {0, 1, 2}}, kVocabulary);
  writer.append(row);
  writer.commit();
  const BaseComparison found = BaseReader(folder / "base", kVocabulary)
                                   .compare(0, other, measure_logits(other), kVocabulary - 1, row);
  EXPECT_NEAR(found.divergence, expected, 3e-5);
  EXPECT_NEAR(found.base_loss, base_norm - 16, 1e-5);
  EXPECT_TRUE(found.same_top);
}

// Its first token takes all the probability, so the sum is right whatever the second has.
TEST(BaseFile, ARowWithAnImpossibleStepIsRefused) {
  const TemporaryFolder folder;
  for (const float step : {-1e38F, -1.0F}) {
    std::vector<std::uint16_t> row = {0, 0, 0, 0, 0, 65535};
    std::memcpy(row.data(), &step, sizeof step);
    BaseWriter writer(folder / "base", {3, {0, 1, 1}}, 2);
    writer.append(row);
    writer.commit();
    EXPECT_THAT([&] { BaseReader(folder / "base", 2); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("is damaged")));
  }
}

TEST(BaseFile, LogitsThatAreNotNumbersShowInTheirSum) {
  for (const float bad : {NAN, INFINITY}) {
    std::vector<float> logits(37);
    logits.back() = bad;
    EXPECT_FALSE(std::isfinite(measure_logits(logits).log_sum_exp));
  }
}

TEST(BaseFile, ADiskWithoutRoomIsRefusedBeforehand) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { require_base_room(folder / "base", 65536, 1'000'000, 250'000); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("lower --chunks")));
}

}  // namespace
}  // namespace cairn
