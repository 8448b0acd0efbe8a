// Which keys a query sees, for windows, roles and reaches, held to plain loops on an F32 cache.

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <vector>

#include "cpu/attention.h"

namespace cairn {
namespace {

using Row = std::vector<double>;
using Reach = op::Attention::Reach;
using Role = op::Attention::Role;

constexpr std::size_t kSize = 8;
constexpr std::size_t kHeads = 2;
constexpr Value kQuery{0};
constexpr Value kKey{1};
constexpr Value kValue{2};
constexpr Value kOutput{3};
constexpr double kFrequency = 0.3;

std::vector<Token> tokens_from(Token first, std::size_t count) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

Row normalized(Row row, const std::optional<Norm>& norm) {
  const double mean = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / kSize;
  for (std::size_t channel = 0; channel < kSize && norm; ++channel) {
    row[channel] *= norm->weight[channel] / std::sqrt(mean + norm->epsilon);
  }
  return row;
}

Row turned(Row row, std::size_t position) {
  const double angle = kFrequency * static_cast<double>(position);
  const double x = row[0];
  row[0] = x * std::cos(angle) - row[1] * std::sin(angle);
  row[1] = x * std::sin(angle) + row[1] * std::cos(angle);
  return row;
}

// One attention layer, whose inputs are a function of the token.
class Layer {
 public:
  Layer(const KvShape& kv, std::size_t threads)
      : pool(CacheLayout({{kv}, {}}, {.layers = {{CacheType::kF32, CacheType::kF32}},
                                      .draft_types = {CacheType::kF32, CacheType::kF32}})),
        threads_(threads) {
    op.query = kQuery;
    op.key = kKey;
    op.value = kValue;
    op.output = kOutput;
    op.heads = kHeads;
    op.kv = kv;
    op.rope = 1;
    op.scale = 0.5;
    program_.widths = {kHeads * kSize, kSize, kSize, kHeads * kSize};
    program_.ropes = {{.frequencies = {1, 1}}, {.frequencies = {kFrequency}}};
    program_.state = pool.layout().shape();
    program_.ops.emplace_back(op);
  }

  op::Attention as(Role role, Reach reach = Reach::kCausal) const {
    op::Attention changed = op;
    changed.role = role;
    changed.reach = reach;
    return changed;
  }

  // Runs `running` on all the step's rows, or as after op::KeepOutputs, and checks its outputs.
  void check(const op::Attention& running, const Step& step, bool only_outputs = false) {
    std::vector<std::size_t> rows(step.tokens().size());
    std::iota(rows.begin(), rows.end(), 0);
    if (only_outputs) {
      rows.assign(step.output_rows().begin(), step.output_rows().end());
    }
    Workspace space(program_, supported_kernels().front(), threads_);
    space.reserve(step.tokens().size(), step.tokens().size());
    space.rows = rows.size();
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (const Value value : {kQuery, kKey, kValue}) {
        for (std::size_t head = 0; head < space.width(value) / kSize; ++head) {
          const Row& values = input(value, step.tokens()[rows[row]], head);
          std::ranges::copy(values, space.row(value, row) + head * kSize);
        }
      }
      std::fill_n(space.row(kOutput, row), kHeads * kSize, NAN);
    }
    AttentionRunner runner(program_, space);
    runner.begin(step);
    runner.run(running, step);
    for (std::size_t index = 0; index < rows.size() * kHeads && running.reads(); ++index) {
      const Row expected = plain(running, step, rows[index / kHeads], index % kHeads);
      for (std::size_t channel = 0; channel < kSize; ++channel) {
        ASSERT_NEAR(space.row(kOutput, 0)[index * kSize + channel], expected[channel], 1e-5)
            << "row " << rows[index / kHeads] << " of " << step.tokens().size();
      }
    }
  }

  void append(const op::Attention& running, SequenceState& state, std::size_t count) {
    Step step(pool);
    step.add(state, tokens_from(static_cast<Token>(state.length()), count), Logits::kNone);
    check(running, step);
    step.commit();
  }

  PagePool pool;
  op::Attention op;

 private:
  const Row& input(Value value, Token token, std::size_t head) {
    Row& row = inputs_[(static_cast<std::size_t>(token) * kHeads + head) * 3 + value.index];
    while (row.size() < kSize) {
      row.push_back(std::normal_distribution<float>()(random_));
    }
    return row;
  }

  Row plain(const op::Attention& running, const Step& step, std::size_t row, std::size_t head) {
    const Step::Span& span = *std::ranges::find_if(
        step.spans(), [&](const Step::Span& each) { return row < each.first_row + each.rows; });
    std::vector<Token> tokens(span.state->tokens().begin(), span.state->tokens().end());
    const auto added = step.tokens().subspan(span.first_row, span.rows);
    tokens.insert(tokens.end(), added.begin(), added.end());
    const std::size_t position =
        span.first_position + (running.reach == Reach::kPast ? 0 : row - span.first_row);
    const Row query = turned(input(kQuery, step.tokens()[row], head), position);
    Row mixed(kSize);
    double total = 0;
    for (std::size_t at = running.first_key; at < tokens.size(); ++at) {
      const bool is_ahead = running.reach == Reach::kPast ? at >= position : at > position;
      if ((is_ahead && running.reach != Reach::kSpan) ||
          (op.kv.window > 0 && at + op.kv.window <= position)) {
        continue;
      }
      const Row key = turned(normalized(input(op.key, tokens[at], 0), op.key_norm), at);
      const Row value = normalized(input(op.value, tokens[at], 0), op.value_norm);
      const double weight =
          std::exp(op.scale * std::inner_product(key.begin(), key.end(), query.begin(), 0.0));
      total += weight;
      for (std::size_t channel = 0; channel < kSize; ++channel) {
        mixed[channel] += weight * value[channel];
      }
    }
    for (double& value : mixed) {
      value = total > 0 ? value / total : 0;
    }
    return mixed;
  }

  ThreadPool threads_;
  Program program_;
  std::mt19937 random_{1};
  std::map<std::size_t, Row> inputs_;
};

// One thread takes blocks of queries, and three take pages.
class VisibleKeys : public testing::TestWithParam<std::tuple<std::size_t, std::size_t>> {
 protected:
  static KvShape shape(bool drafts = false) { return {1, kSize, std::get<0>(GetParam()), drafts}; }
  static std::size_t threads() { return std::get<1>(GetParam()); }

  Layer layer{shape(), threads()};
  SequenceState state;
};

TEST_P(VisibleKeys, AreThoseInTheWindow) {
  for (const std::size_t count : {1U, 126U, 1U, 1U, 200U, 1U, 60U, 1U}) {
    layer.append(layer.op, state, count);
  }
}

TEST_P(VisibleKeys, AreEachForksOwn) {
  layer.append(layer.as(Role::kStore), state, 260);
  SequenceState near = state;
  SequenceState far = state;
  layer.append(layer.as(Role::kStore), near, 3);
  layer.append(layer.as(Role::kStore), far, 140);
  Step step(layer.pool);
  step.add(state, tokens_from(1000, 2), Logits::kNone);
  step.add(near, tokens_from(2000, 2), Logits::kNone);
  step.add(far, tokens_from(3000, 2), Logits::kNone);
  layer.check(layer.op, step);
}

TEST_P(VisibleKeys, AreTheOwnersForALayerThatOnlyReadsAllRowsOrTheOutputs) {
  layer.append(layer.as(Role::kStore), state, 250);
  SequenceState silent;
  SequenceState whole;
  Step step(layer.pool);
  step.add(state, tokens_from(1000, 40), Logits::kLast);
  step.add(silent, tokens_from(2000, 3), Logits::kNone);
  step.add(whole, tokens_from(3000, 7), Logits::kAll);
  layer.check(layer.as(Role::kStore), step);
  layer.check(layer.as(Role::kRead), step);
  layer.check(layer.as(Role::kRead), step, /*only_outputs=*/true);
}

TEST_P(VisibleKeys, ForASideInTheModelsLayerEndBeforeItsRows) {
  for (const std::size_t count : {0U, 1U, 127U, 1U, 230U}) {
    if (count > 0) {
      layer.append(layer.as(Role::kStore), state, count);
    }
    Step step(layer.pool);
    step.add_side(state, tokens_from(1000, 3), {}, Logits::kAll);
    layer.check(layer.as(Role::kRead, Reach::kPast), step);
  }
}

TEST_P(VisibleKeys, ForASideInItsOwnLayerCanReachTheEndOfItsRows) {
  Layer drafter(shape(/*drafts=*/true), threads());
  SequenceState drafted;
  for (const std::size_t count : {1U, 120U, 7U, 250U}) {
    drafter.append(drafter.as(Role::kStore), drafted, count);
    Step step(drafter.pool);
    step.add_side(drafted, tokens_from(1000, 16), {}, Logits::kAll);
    drafter.check(drafter.as(Role::kStoreAndRead, Reach::kSpan), step);
  }
}

TEST_P(VisibleKeys, StartAtTheFirstKeyAndWithNoneTheOutputIsZero) {
  for (const std::size_t first_key : {1U, 130U}) {
    layer.op.first_key = first_key;
    state = {};
    for (const std::size_t count : {1U, 140U, 1U}) {
      layer.append(layer.op, state, count);
    }
  }
}

TEST_P(VisibleKeys, MayComeFromTheValuesProjectionUnderAnotherNorm) {
  layer.op.value = kKey;
  layer.op.key_norm = {{1, 2, 0.5, 1, 1, 2, 0.5, 1}, 1e-6F};
  layer.op.value_norm = {{1, 1, 1, 2, 1, 1, 1, 0.5}, 1e-6F};
  layer.append(layer.op, state, 70);
}

INSTANTIATE_TEST_SUITE_P(Attention, VisibleKeys,
                         testing::Combine(testing::Values(0U, 1U, 5U, 128U, 129U, 200U),
                                          testing::Values(1U, 3U)),
                         [](const auto& test) {
                           return "window_" + std::to_string(std::get<0>(test.param)) +
                                  "_threads_" + std::to_string(std::get<1>(test.param));
                         });

}  // namespace
}  // namespace cairn
