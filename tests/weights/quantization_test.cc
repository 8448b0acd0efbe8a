#include "weights/quantization.h"

#include <cmath>
#include <vector>

#include "support/generated_model.h"
#include "weights/helpers.h"
#include "weights/model_file.h"

namespace cairn {
namespace {

// A report has a line for each tensor, which ends in the new type when the type changes.
std::string reported_type(const std::string& report, const std::string& tensor) {
  const std::size_t start = report.find("] " + tensor + " ");
  const std::string line = report.substr(start, report.find('\n', start) - start);
  const std::size_t open = line.rfind('(');
  return open == std::string::npos ? "f32" : line.substr(open + 1, line.rfind(')') - open - 1);
}

void expect_the_mixes_of_llama_quantize(ModelRecipe recipe) {
  const TemporaryFolder folder;
  recipe.distinct_rows = 1;
  write_generated_model(recipe, folder / "model.gguf");
  const ModelFile file(folder / "model.gguf");
  std::vector<TensorPlan> plans;
  for (const Tensor& tensor : file.tensors()) {
    plans.push_back({tensor.name, tensor.type, tensor.shape});
  }
  for (const Quantization& mix : quantizations()) {
    Metadata metadata = file.metadata();
    assign_types(mix, metadata, plans);
    // By number, which checks general.file_type too.
    const std::string report =
        output_of(fmt::format("'{}' --dry-run '{}' {}", LLAMA_QUANTIZE, file.path().string(),
                              metadata.integer("general.file_type")));
    for (const TensorPlan& plan : plans) {
      ASSERT_EQ(ggml_type_name(plan.type), reported_type(report, plan.name))
          << plan.name << " in " << mix.tag;
    }
  }
}

ModelRecipe with_whole_blocks(std::string_view architecture, std::size_t layers,
                              std::size_t kv_heads) {
  ModelRecipe recipe = tiny_recipe(architecture);
  recipe.layers = layers;
  recipe.width = 256;
  recipe.ffn_width = 256;
  recipe.heads = 8;
  recipe.kv_heads = kv_heads;
  recipe.head_size = 32;
  recipe.delta_value_heads = 8;
  return recipe;
}

TEST(Quantization, MixesMatchLlamaQuantizeOnADenseModel) {
  expect_the_mixes_of_llama_quantize(with_whole_blocks("qwen3", 19, 4));
}

TEST(Quantization, MixesMatchLlamaQuantizeOnAHybrid) {
  expect_the_mixes_of_llama_quantize(with_whole_blocks("qwen35", 18, 2));
}

TEST(Quantization, MixesMatchLlamaQuantizeOnAModelOfEightyLayers) {
  ModelRecipe recipe = with_whole_blocks("llama", 80, 1);
  recipe.ffn_width = 32;
  expect_the_mixes_of_llama_quantize(recipe);
}

TEST(Quantization, MixesMatchLlamaQuantizeWhereRowsAreNoWholeBlocks) {
  expect_the_mixes_of_llama_quantize(tiny_recipe("qwen2"));
}

TEST(Quantization, RowsThatFitNoBlockBecomeF16) {
  std::vector<TensorPlan> plans = {{"matrix", GGML_TYPE_F32, {40, 2, 1, 1}}};
  assign_type(GGML_TYPE_Q4_K, plans);
  EXPECT_EQ(plans[0].type, GGML_TYPE_F16);
}

TEST(Quantization, EncodedRowsDecodeCloseToTheirValues) {
  constexpr std::size_t kColumns = 256;
  std::vector<float> values(3 * kColumns);
  for (std::size_t index = 0; index < values.size(); ++index) {
    values[index] = std::sin(static_cast<float>(index));
  }
  for (const Quantization& mix : quantizations()) {
    std::vector<std::byte> encoded(3 * ggml_row_size(mix.type, kColumns));
    encode_rows(mix.type, values, kColumns, encoded.data());
    std::vector<float> decoded(values.size());
    decode_values(mix.type, encoded.data(), decoded);
    const float tolerance = ggml_is_quantized(mix.type) ? 0.5F : 0.005F;
    for (std::size_t index = 0; index < values.size(); ++index) {
      ASSERT_NEAR(decoded[index], values[index], tolerance) << mix.tag;
    }
  }
}

}  // namespace
}  // namespace cairn
