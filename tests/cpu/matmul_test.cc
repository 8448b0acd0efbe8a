#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "base/buffer.h"
#include "cpu/kernels/kernels.h"
#include "weights/quantization.h"
#include "weights/tensor.h"

namespace cairn {
namespace {

constexpr std::size_t kRows = 37;
constexpr std::size_t kTokens = 27;

std::vector<ggml_type> weight_types() {
  std::vector<ggml_type> types = {GGML_TYPE_F32};
  for (int index = 0; index < GGML_TYPE_COUNT; ++index) {
    if (ggml_get_type_traits(static_cast<ggml_type>(index))->to_float != nullptr) {
      types.push_back(static_cast<ggml_type>(index));
    }
  }
  return types;
}

// The first two rows hold the largest codes of either sign, which would overflow a narrow sum.
std::vector<float> make_rows(std::size_t rows, std::size_t columns, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(rows * columns);
  for (std::size_t index = 0; index < values.size(); ++index) {
    const float spread = 1.0F + static_cast<float>(index / 16 % 5);
    const float extreme = (index < columns) == (index % 32 != 5) ? 3 : -3;
    values[index] = index < 2 * columns ? extreme : normal(random) * spread;
  }
  return values;
}

class Product {
 public:
  Product(const Kernels& kernels, ggml_type type, const std::vector<std::byte>& encoded,
          std::size_t columns)
      : kernels_(kernels), kernel_(kernels.matmul(type)), type_(type), columns_(columns) {
    weights_ = encoded.data();
    if (kernel_.pack != nullptr) {
      packed_ = Buffer(kernel_.packed_bytes(kRows, columns));
      kernel_.pack(encoded.data(), kRows, columns, packed_.data());
      weights_ = packed_.data();
    }
  }

  // [token][row]. It leaves `input` rounded as the kernel saw it.
  std::vector<float> multiply(std::span<float> input) const {
    const std::size_t tokens = input.size() / columns_;
    std::vector<InputChunk> chunks(divide_up(columns_, kChunkColumns) * tokens + kSpareTokens);
    for (std::size_t token = 0; token < tokens && kernel_.input != InputFormat::kFloat; ++token) {
      float* row = &input[token * columns_];
      kernels_.rows.quantize(row, columns_, kernel_.input, &chunks[token], tokens);
      for (std::size_t column = 0; column < columns_; ++column) {
        const InputChunk& chunk = chunks[column / kChunkColumns * tokens + token];
        const float scale = kernel_.input == InputFormat::kSuperBlocks
                                ? chunk.super.scale
                                : chunk.small.scales[column % kChunkColumns / 32];
        const float rounded = scale * static_cast<float>(chunk.codes[column % kChunkColumns]);
        if (!(std::abs(rounded - row[column]) <= 0.501F * scale)) {
          ADD_FAILURE() << row[column] << " became " << rounded;
        }
        row[column] = rounded;
      }
    }
    const Buffer output((tokens + kSpareTokens) * kTileRows * sizeof(float));
    const Buffer scratch(kMatmulScratchBytes);
    kernel_.multiply({type_, weights_, kRows, columns_, tokens, input.data(), chunks.data(),
                      output.as<float>(), scratch.data()});
    std::vector<float> products;
    for (std::size_t token = 0; token < tokens; ++token) {
      const float* row = output.as<float>() + token * kTileRows;
      products.insert(products.end(), row, row + kRows);
    }
    return products;
  }

 private:
  const Kernels& kernels_;
  const MatmulKernel& kernel_;
  ggml_type type_;
  std::size_t columns_;
  Buffer packed_;
  const std::byte* weights_;
};

class EachWeightType : public testing::TestWithParam<ggml_type> {
 protected:
  EachWeightType() {
    encode_rows(GetParam(), make_rows(kRows, columns, 1), columns, encoded.data());
  }

  // Past one slice of the float kernels, and no whole number of anything but blocks.
  const std::size_t columns = round_up(1029, static_cast<std::size_t>(ggml_blck_size(GetParam())));
  std::vector<std::byte> encoded =
      std::vector<std::byte>(kRows * ggml_row_size(GetParam(), static_cast<std::int64_t>(columns)));
  const std::vector<float> input = make_rows(kTokens, columns, 2);
};

TEST_P(EachWeightType, MatchesPlainDotProductsOfTheDecodedWeights) {
  std::vector<float> weights(kRows * columns);
  decode_values(GetParam(), encoded.data(), weights);
  for (const Kernels& kernels : supported_kernels()) {
    std::vector<float> rounded = input;
    const auto products = Product(kernels, GetParam(), encoded, columns).multiply(rounded);
    for (std::size_t index = 0; index < products.size(); ++index) {
      const float* left = &weights[index % kRows * columns];
      const float* right = &rounded[index / kRows * columns];
      double sum = 0;
      double magnitude = 0;
      for (std::size_t column = 0; column < columns; ++column) {
        const double term = static_cast<double>(left[column]) * right[column];
        sum += term;
        magnitude += term < 0 ? -term : term;
      }
      ASSERT_NEAR(products[index], sum, 1e-5 * magnitude) << kernels.name << " " << index;
    }
  }
}

TEST_P(EachWeightType, GivesATokenTheSameBitsAmongAnyNumberOfOthers) {
  for (const Kernels& kernels : supported_kernels()) {
    const Product product(kernels, GetParam(), encoded, columns);
    std::vector<float> copy = input;
    const std::vector<float> all = product.multiply(copy);
    for (const std::size_t tokens : {1U, 2U, 3U, 5U, 7U, 8U, 11U, 13U, 17U, 24U, 25U}) {
      copy.assign(input.end() - static_cast<std::ptrdiff_t>(tokens * columns), input.end());
      const std::vector<float> some = product.multiply(copy);
      EXPECT_TRUE(std::equal(some.rbegin(), some.rend(), all.rbegin()))
          << kernels.name << " with " << tokens;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Matmul, EachWeightType, testing::ValuesIn(weight_types()),
                         [](const auto& test) { return ggml_type_name(test.param); });

}  // namespace
}  // namespace cairn
