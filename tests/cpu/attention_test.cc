// Holds the attention op, for every cache type, to plain double-precision attention over the
// values that the cache decodes to.

#include "cpu/attention.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>
#include <vector>

namespace cairn {
namespace {

using Row = std::vector<double>;

constexpr std::size_t kHeads = 2;
constexpr std::size_t kTokens = 400;

// By the definition of Sylvester's matrix.
Row hadamard(const Row& values, std::size_t width) {
  Row mixed(values.size());
  for (std::size_t to = 0; to < values.size(); ++to) {
    const double* block = &values[to / width * width];
    for (std::size_t from = 0; from < width; ++from) {
      mixed[to] += std::popcount(to & from) % 2 == 0 ? block[from] : -block[from];
    }
    mixed[to] /= std::sqrt(static_cast<double>(width));
  }
  return mixed;
}

double squared_distance(const Row& left, const Row& right) {
  double sum = 0;
  for (std::size_t index = 0; index < left.size(); ++index) {
    sum += (left[index] - right[index]) * (left[index] - right[index]);
  }
  return sum;
}

// One sequence through one attention op with one KV head, whose pages stay open for inspection.
class AttentionRun {
 public:
  AttentionRun(const Kernels& kernels, std::size_t size, const CacheSettings& settings,
               std::size_t window = 0)
      : size_(size),
        window_(window > 0 ? window : kTokens),
        pool_(CacheLayout({{{1, size, window}}, {}}, settings)),
        step_(pool_) {
    const op::Attention op{.query = {0},
                           .key = {1},
                           .value = {2},
                           .output = {3},
                           .heads = kHeads,
                           .kv = {1, size, window},
                           .query_norm = {},
                           .key_norm = {},
                           .scale = 2 / std::sqrt(static_cast<float>(size)),
                           .value_norm = {},
                           .blocks = {}};
    Program program;
    program.widths = {kHeads * size, size, size, kHeads * size};
    program.ropes.emplace_back();
    program.state = pool_.layout().shape();
    program.ops.emplace_back(op);
    ThreadPool threads(1);
    Workspace space(program, kernels, threads);
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    space.reserve(kTokens, kTokens);
    for (std::size_t index = 0; index < 3; ++index) {
      for (std::size_t token = 0; token < kTokens; ++token) {
        float* row = space.row({index}, token);
        const float spread = index == 2 ? std::exp(normal(random) / 2) : 1;
        for (std::size_t channel = 0; channel < space.width({index}); ++channel) {
          // Real keys have a few channels with a large bias.
          row[channel] = spread * normal(random) + (index == 1 && channel % 29 == 3 ? 8.0F : 0.0F);
        }
        inputs_[index].emplace_back(row, row + space.width({index}));
      }
    }
    space.rows = kTokens;
    step_.add(state_, std::vector<Token>(kTokens), Logits::kNone);
    AttentionRunner runner(program, space);
    runner.begin(step_);
    runner.run(op, step_);
    for (std::size_t token = 0; token < kTokens; ++token) {
      outputs_.emplace_back(space.row({3}, token), space.row({3}, token) + size);
    }
    for (const PageKind kind : pool_.layout().kinds()) {
      for (std::size_t token = 0; token < kTokens; ++token) {
        decoded_[kind.index()].push_back(
            {decode(kind, Side::kKeys, token), decode(kind, Side::kValues, token)});
      }
    }
  }

  // Of the first query head, as are the two below.
  const Row& output(std::size_t position) const { return outputs_[position]; }

  Row unquantised(std::size_t position) const {
    const Row query(inputs_[0][position].begin(),
                    inputs_[0][position].begin() + static_cast<std::ptrdiff_t>(size_));
    return attend(query, position,
                  [&](std::size_t key) { return std::tie(inputs_[1][key], inputs_[2][key]); });
  }

  // With each key from the exact page if is_exact(key), and else from its record.
  Row decoded(std::size_t position, const auto& is_exact) const {
    const Row query(inputs_[0][position].begin(),
                    inputs_[0][position].begin() + static_cast<std::ptrdiff_t>(size_));
    const Row mixed = attend(hadamard(query, pool_.layout().rotation(0, Side::kKeys)), position,
                             [&](std::size_t key) {
                               const auto& [keys, values] = decoded_[is_exact(key) ? 1 : 0][key];
                               return std::tie(keys, values);
                             });
    return hadamard(mixed, pool_.layout().rotation(0, Side::kValues));
  }

 private:
  Row decode(PageKind kind, Side side, std::size_t token) const {
    std::byte* page = step_.spans()[0].page(kind, token / kPageTokens);
    Row row(size_, NAN);
    for (std::size_t channel = 0; channel < size_ && page != nullptr; ++channel) {
      row[channel] =
          pool_.layout().head(kind, page, 0, 0)[side].decode(token % kPageTokens, channel);
    }
    return row;
  }

  Row attend(const Row& query, std::size_t position, const auto& key_and_value) const {
    Row mixed(size_);
    double total = 0;
    for (std::size_t token = position + 1 - std::min(position + 1, window_); token <= position;
         ++token) {
      const auto [key, value] = key_and_value(token);
      double score = 0;
      for (std::size_t channel = 0; channel < size_; ++channel) {
        score += query[channel] * key[channel];
      }
      const double weight = std::exp(score * 2 / std::sqrt(static_cast<double>(size_)));
      total += weight;
      for (std::size_t channel = 0; channel < size_; ++channel) {
        mixed[channel] += weight * value[channel];
      }
    }
    for (double& value : mixed) {
      value /= total;
    }
    return mixed;
  }

  std::size_t size_;
  std::size_t window_;
  PagePool pool_;
  SequenceState state_;
  Step step_;
  std::array<std::vector<Row>, 3> inputs_;
  std::vector<Row> outputs_;
  std::array<std::vector<std::pair<Row, Row>>, 2> decoded_;
};

// Root mean square, over a few late queries.
struct Errors {
  double kernel = 0;        // From attention over the decoded values.
  double quantisation = 0;  // Of that from attention over the original ones.
};

Errors measure(const AttentionRun& run, bool kvarn) {
  Errors errors;
  for (const std::size_t position : {300U, 340U, 383U, 399U}) {
    const Row expected = run.decoded(
        position, [&](std::size_t key) { return kvarn && (key < 128 || position - key < 128); });
    errors.kernel += squared_distance(run.output(position), expected);
    errors.quantisation += squared_distance(run.unquantised(position), expected);
  }
  const auto count = static_cast<double>(4 * run.output(0).size());
  return {std::sqrt(errors.kernel / count), std::sqrt(errors.quantisation / count)};
}

class EachCacheType : public testing::TestWithParam<CacheTypeInfo> {};

TEST_P(EachCacheType, MatchesPlainAttentionOverTheDecodedValues) {
  const CacheTypeInfo& info = GetParam();
  for (const Kernels& kernels : supported_kernels()) {
    for (const std::size_t size : {64U, 96U, 128U, 256U, 512U}) {
      if (!info.fits(size)) {
        continue;
      }
      SCOPED_TRACE(kernels.name + " " + std::to_string(size));
      const Errors errors = measure(AttentionRun(kernels, size, {{{info.type, info.type}}}),
                                    info.family == CacheFamily::kKvarn);
      EXPECT_LT(errors.kernel, info.family == CacheFamily::kFloat ? 1e-5 : errors.quantisation / 4);
      // An encoder that stored nonsense would pass the check above.
      const int digits =
          info.type == CacheType::kBf16 ? 8 : std::min(static_cast<int>(info.bits), 10);
      EXPECT_LT(errors.quantisation, std::ldexp(6, -digits));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Attention, EachCacheType,
                         testing::ValuesIn(cache_types().begin(), cache_types().end()),
                         [](const auto& test) { return std::string(test.param.name); });

// One key more or fewer read exact, at either boundary, must be much further from the output.
void expect_visibility(const CacheSettings& settings, std::size_t sink, std::size_t tail,
                       std::size_t window = 0) {
  const AttentionRun run(supported_kernels().front(), 64, settings, window);
  std::size_t alternatives = 0;
  for (const std::size_t edge :
       {std::size_t{128}, std::size_t{256}, std::size_t{384}, 128 + tail, 256 + tail}) {
    for (std::size_t position = edge - 2; position < std::min(edge + 2, kTokens); ++position) {
      const auto distance = [&](std::size_t flipped) {
        return squared_distance(run.output(position), run.decoded(position, [&](std::size_t key) {
          return (key < sink || position - key < tail) != (key == flipped);
        }));
      };
      const double right = distance(kTokens);
      EXPECT_LT(right, 1e-6) << position;
      for (const std::size_t flipped :
           {position - tail, position + 1 - tail, std::size_t{127}, std::size_t{128}}) {
        // It is NaN where that form of the key does not exist.
        const double wrong = flipped <= position ? distance(flipped) : NAN;
        EXPECT_FALSE(wrong < right / 2) << position << " with key " << flipped;
        alternatives += wrong > 10 * right ? 1 : 0;
      }
    }
  }
  EXPECT_GT(alternatives, 12);
}

TEST(Visibility, TheSinkAndEachQuerysOwnTailAreExactAndNothingElse) {
  using enum CacheType;
  // At five bits the kernels' own rounding is far below the effect of one key.
  expect_visibility({{{kKvarn5, kKvarn5}}}, 128, 128);
  expect_visibility({{{kKvarn5, kKvarn5}}, 129}, 128, 256);
  expect_visibility({{{kQ50, kQ50}}, 1}, 0, 1);
  expect_visibility({{{kQ50, kQ51}}, 100}, 0, 100);
  expect_visibility({{{kQ50, kQ50}}, 128, kF16, true}, 128, 128);
}

TEST(Visibility, AWindowCutsRecordsAtAnyTokenAndHasNoSink) {
  using enum CacheType;
  expect_visibility({{{kKvarn5, kKvarn5}}}, 0, 128, 200);
  expect_visibility({{{kQ50, kQ51}}, 10, kF16, true}, 0, 10, 45);
}

}  // namespace
}  // namespace cairn
