#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "support/generated_model.h"
#include "weights/gguf_writer.h"

namespace cairn {

// Collects a generated model's tensors, and writes them in the recipe's types. The recipe must
// outlive it.
class RandomWeights {
 public:
  explicit RandomWeights(const ModelRecipe& recipe) : recipe_(recipe), random_(recipe.seed) {}

  // For the names that follow.
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }
  std::vector<float> normal(std::size_t count, float mean, float deviation);

  void add_vector(const std::string& name, std::vector<float> values);
  void add_norm(const std::string& name, std::size_t size, float gain = 1);
  void add_bias(const std::string& name, std::size_t size);
  // Its outputs are `gain` times as large as its inputs.
  void add_matrix(const std::string& name, std::size_t columns, std::size_t rows, float gain = 1,
                  std::size_t experts = 1);

  void write(const std::filesystem::path& path, Metadata metadata);

 private:
  // A vector's values, or else the standard deviation of a matrix that is drawn when written.
  struct Contents {
    std::vector<float> values;
    float deviation = 0;
  };

  std::vector<std::byte> random_rows(const TensorPlan& plan, std::size_t rows, float deviation);
  std::vector<std::byte> reused_rows(const TensorPlan& plan, float deviation);

  const ModelRecipe& recipe_;
  std::mt19937_64 random_;
  std::string prefix_;
  std::vector<TensorPlan> plans_;
  std::vector<Contents> contents_;
  std::map<std::tuple<ggml_type, std::size_t, float>, std::vector<std::byte>> pools_;
};

}  // namespace cairn
