#include "cpu/packed_weights.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/generated_model.h"
#include "support/temporary_folder.h"
#include "weights/model_file.h"

namespace cairn {
namespace {

TEST(PackedWeights, LeaveFloatsInTheFileOnlyIfTheyOutgrowMemory) {
  const TemporaryFolder folder;
  ModelRecipe recipe = tiny_recipe("llama");
  recipe.weight_type = GGML_TYPE_F16;
  write_generated_model(recipe, folder / "model.gguf");
  const ModelFile file(folder / "model.gguf");
  const Tensor* tensor = &*std::ranges::find(file.tensors(), "blk.0.attn_q.weight", &Tensor::name);
  const Kernels& kernels = find_kernels("");
  ThreadPool threads(1);
  const std::span<const std::byte> stored = tensor->bytes;

  const PackedWeights copied({&tensor, 1}, kernels, threads, stored.size());
  EXPECT_NE(copied[tensor].data, stored.data());
  EXPECT_TRUE(std::ranges::equal(std::span(copied[tensor].data, stored.size()), stored));
  const PackedWeights paged({&tensor, 1}, kernels, threads, stored.size() - 1);
  EXPECT_EQ(paged[tensor].data, stored.data());
}

}  // namespace
}  // namespace cairn
