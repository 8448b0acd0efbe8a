#include "oracle/logits.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"

namespace cairn {
namespace {

double log_sum_exp(const std::vector<float>& logits) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) {
    sum += std::exp(logit - largest);
  }
  return largest + std::log(sum);
}

}  // namespace

std::vector<Token> random_tokens(std::size_t count, std::size_t vocabulary_size, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  std::ranges::generate(tokens, [&] { return static_cast<Token>(random() % vocabulary_size); });
  return tokens;
}

LogitRows run_tokens(Backend& backend, std::span<const Token> tokens, std::size_t step_tokens,
                     const CacheSettings& cache) {
  PagePool pool(CacheLayout(backend.program().state, cache));
  SequenceState state;
  LogitRows rows;
  for (std::size_t done = 0; done < tokens.size(); done += step_tokens) {
    Step step(pool);
    step.add(state, tokens.subspan(done, std::min(step_tokens, tokens.size() - done)),
             Logits::kAll);
    const StepLogits logits = backend.run(std::move(step));
    for (std::size_t row = 0; row < logits.size(); ++row) {
      rows.emplace_back(logits[row].begin(), logits[row].end());
    }
  }
  return rows;
}

LogitRows cairn_logits(const std::filesystem::path& model, std::span<const Token> tokens,
                       const CpuOptions& options, const RopeOverrides& rope) {
  const ModelFile file(model);
  const Program program = load_program(file, rope);
  return run_tokens(*make_cpu_backend(program, options), tokens);
}

double mean_divergence(const LogitRows& truth, const LogitRows& other) {
  ensure(!truth.empty() && truth.size() == other.size(), "both runs have the same rows");
  double total = 0;
  for (std::size_t row = 0; row < truth.size(); ++row) {
    const double truth_norm = log_sum_exp(truth[row]);
    const double other_norm = log_sum_exp(other[row]);
    for (std::size_t token = 0; token < truth[row].size(); ++token) {
      const double log_probability = truth[row][token] - truth_norm;
      total += std::exp(log_probability) * (log_probability - other[row][token] + other_norm);
    }
  }
  return total / static_cast<double>(truth.size());
}

}  // namespace cairn
