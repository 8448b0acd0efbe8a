#include "models/registry.h"

#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "support/generated_model.h"
#include "weights/gguf_writer.h"

namespace cairn {
namespace {

using testing::HasSubstr;
using Edit = std::function<void(Metadata&, std::vector<Tensor>&)>;

// The error from loading a tiny model after `edit`, or "".
std::string error_after(const char* architecture, const Edit& edit) {
  const TemporaryFolder folder;
  write_generated_model(tiny_recipe(architecture), folder.path() / "good.gguf");
  const ModelFile good(folder.path() / "good.gguf");
  Metadata metadata = good.metadata();
  std::vector<Tensor> tensors = good.tensors();
  edit(metadata, tensors);
  std::vector<TensorPlan> plans;
  plans.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    plans.push_back({tensor.name, tensor.type, tensor.shape});
  }
  GgufWriter writer(folder.path() / "edited.gguf", metadata, plans);
  for (const Tensor& tensor : tensors) {
    writer.append(tensor.bytes);
  }
  writer.commit();
  try {
    load_program(ModelFile(folder.path() / "edited.gguf"));
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

std::string error_with_count(const std::string& key, std::size_t value) {
  return error_after(key.substr(0, key.find('.')).c_str(),
                     [&](Metadata& metadata, auto&) { metadata.set_count(key, value); });
}

TEST(LoadProgram, NamesAnUnknownArchitectureAndTheKnownOnes) {
  EXPECT_THAT(
      error_after("llama", [](Metadata& metadata,
                              auto&) { metadata.set_text("general.architecture", "rnn"); }),
      HasSubstr("unknown architecture \"rnn\"; use a model of llama, qwen2, qwen3, qwen35"));
}

TEST(LoadProgram, RefusesSettingsThatDisagreeWithTheTensors) {
  EXPECT_THAT(error_with_count("llama.attention.head_count", 0), HasSubstr("head_count is 0"));
  EXPECT_THAT(error_with_count("llama.attention.head_count_kv", 4), HasSubstr("share 4 KV heads"));
  EXPECT_THAT(error_with_count("llama.attention.key_length", 32), HasSubstr("blk.0.attn_q.weight"));
  EXPECT_THAT(error_with_count("llama.block_count", 1 << 30), HasSubstr("lacks the"));
  EXPECT_THAT(error_with_count("llama.block_count", 1), HasSubstr("blk.1."));
  EXPECT_THAT(error_with_count("llama.rope.dimension_count", 18), HasSubstr("RoPE turns 18"));
  EXPECT_THAT(error_with_count("llama.expert_count", 8), HasSubstr("mixture-of-experts"));
  EXPECT_THAT(error_with_count("qwen35.ssm.group_count", 4), HasSubstr("delta net heads"));
  EXPECT_THAT(error_with_count("qwen35.ssm.conv_kernel", 3), HasSubstr("ssm_conv1d"));
}

TEST(LoadProgram, NamesAMissingTensor) {
  EXPECT_THAT(error_after("qwen3", [](Metadata&, auto& tensors) { tensors.pop_back(); }),
              HasSubstr("tensor blk.1.ffn_down.weight is missing"));
}

std::string error_with_norm_of(float value) {
  const std::vector<float> values(tiny_recipe("llama").width, value);
  return error_after("llama", [&](Metadata&, std::vector<Tensor>& tensors) {
    std::ranges::find(tensors, "output_norm.weight", &Tensor::name)->bytes =
        std::as_bytes(std::span(values));
  });
}

TEST(LoadProgram, RefusesANormThatIsNotFinite) {
  EXPECT_THAT(error_with_norm_of(NAN),
              HasSubstr("output_norm.weight holds a value that is no finite number"));
}

TEST(LoadProgram, RefusesANormThatWasNeverWritten) {
  EXPECT_THAT(error_with_norm_of(0), HasSubstr("output_norm.weight is all zeros"));
}

TEST(LoadProgram, SkipsDraftingBlocks) {
  EXPECT_EQ(error_with_count("qwen35.nextn_predict_layers", 1), "");
}

TEST(LoadProgram, ARopeFactorFromAFlagStretchesTheContext) {
  const TemporaryFolder folder;
  write_generated_model(tiny_recipe("qwen3"), folder.path() / "model.gguf");
  const ModelFile file(folder.path() / "model.gguf");
  EXPECT_EQ(load_program(file).trained_context, 4096);
  EXPECT_EQ(load_program(file, {RopeScaling::kYarn, {}, 4, 2048}).trained_context, 8192);
}

}  // namespace
}  // namespace cairn
