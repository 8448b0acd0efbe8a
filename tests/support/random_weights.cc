#include "support/random_weights.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "weights/quantization.h"

namespace cairn {

std::vector<float> RandomWeights::normal(std::size_t count, float mean, float deviation) {
  std::normal_distribution<float> distribution(mean, deviation);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return distribution(random_); });
  return values;
}

std::vector<std::byte> RandomWeights::random_rows(const TensorPlan& plan, std::size_t rows,
                                                  float deviation) {
  std::vector<std::byte> encoded(rows * plan.row_bytes());
  encode_rows(plan.type, normal(rows * plan.columns(), 0, deviation), plan.columns(),
              encoded.data());
  return encoded;
}

std::vector<std::byte> RandomWeights::reused_rows(const TensorPlan& plan, float deviation) {
  std::vector<std::byte>& pool = pools_[{plan.type, plan.columns(), deviation}];
  if (pool.empty()) {
    pool = random_rows(plan, recipe_.distinct_rows, deviation);
  }
  const std::size_t row_bytes = plan.row_bytes();
  std::vector<std::byte> encoded(plan.rows() * row_bytes);
  for (std::size_t row = 0; row < plan.rows(); ++row) {
    std::copy_n(&pool[random_() % recipe_.distinct_rows * row_bytes], row_bytes,
                &encoded[row * row_bytes]);
  }
  return encoded;
}

void RandomWeights::add_vector(const std::string& name, std::vector<float> values) {
  plans_.push_back({prefix_ + name, GGML_TYPE_F32, {values.size(), 1, 1, 1}});
  contents_.push_back({std::move(values)});
}

void RandomWeights::add_norm(const std::string& name, std::size_t size, float gain) {
  add_vector(name + ".weight", normal(size, gain, 0.25F * gain));
}

void RandomWeights::add_bias(const std::string& name, std::size_t size) {
  add_vector(name + ".bias", normal(size, 0, 0.4F));
}

void RandomWeights::add_matrix(const std::string& name, std::size_t columns, std::size_t rows,
                               float gain, std::size_t experts) {
  plans_.push_back({prefix_ + name + ".weight", GGML_TYPE_F32, {columns, rows, experts, 1}});
  contents_.push_back({{}, gain / std::sqrt(static_cast<float>(columns))});
}

void RandomWeights::write(const std::filesystem::path& path, Metadata metadata) {
  if (recipe_.quantization.empty()) {
    assign_type(recipe_.weight_type, plans_);
  } else if (const Quantization* mix = find_quantization(recipe_.quantization)) {
    assign_types(*mix, metadata, plans_);
  } else {
    fail(ErrorCode::kInvalidArgument, "no quantisation tag {}", recipe_.quantization);
  }
  GgufWriter writer(path, metadata, plans_);
  for (std::size_t index = 0; index < plans_.size(); ++index) {
    const TensorPlan& plan = plans_[index];
    const auto& [values, deviation] = contents_[index];
    if (!values.empty()) {
      writer.append(std::as_bytes(std::span(values)));
    } else if (recipe_.distinct_rows == 0 || plan.name.ends_with("ffn_gate_inp.weight")) {
      // Equal rows in a router would make their experts inseparable.
      writer.append(random_rows(plan, plan.rows(), deviation));
    } else {
      writer.append(reused_rows(plan, deviation));
    }
  }
  writer.commit();
}

}  // namespace cairn
