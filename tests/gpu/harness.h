#pragma once

#include <memory>
#include <string_view>

#include "gpu/gpu_backend.h"
#include "oracle/logits.h"
#include "support/generated_model.h"

namespace cairn {

inline constexpr double kMostDivergence = 1e-3;

inline CpuOptions one_thread() {
  return {1, ""};
}

// ggml's CPU back end, which stands in for a device.
ggml_backend_dev_t plain_device();

// A generated model, ready to run.
struct TestModel {
  explicit TestModel(const ModelRecipe& recipe);

  // Everything on one device.
  Placement all_on(ggml_backend_dev_t device) const;

  TemporaryFolder folder;
  std::unique_ptr<ModelFile> file;
  Program program;
};

// A tiny model with heads that every cache type can store.
ModelRecipe cache_recipe(std::string_view architecture, std::size_t head_size = 64);

// Runs one sequence in steps of these sizes on the CPU and on `placement`, and returns the mean KL
// divergence. It fails the test if no graph ran.
double divergence(const Program& program, const Placement& placement, const CacheSettings& cache,
                  const std::vector<std::size_t>& steps);

}  // namespace cairn
