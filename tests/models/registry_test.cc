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
      HasSubstr("unknown architecture \"rnn\"; use a model of gemma3, gemma4, llama, qwen2"));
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

TEST(LoadProgram, RefusesExpertSettingsThatDisagreeWithTheTensors) {
  EXPECT_THAT(error_with_count("qwen3moe.expert_count", 0), HasSubstr("expert_count is 0"));
  EXPECT_THAT(error_with_count("qwen3moe.expert_count", 5),
              HasSubstr("is 96 x 96 x 10, but the model's settings make it 96 x 96 x 5"));
  EXPECT_THAT(error_with_count("qwen3moe.expert_used_count", 0), HasSubstr("used_count is 0"));
  EXPECT_THAT(error_with_count("qwen3moe.expert_used_count", 11), HasSubstr("11 of its 10"));
  EXPECT_THAT(error_with_count("qwen3moe.expert_feed_forward_length", 64), HasSubstr("gate_exps"));
  EXPECT_THAT(error_with_count("qwen35moe.expert_shared_feed_forward_length", 64),
              HasSubstr("gate_shexp"));
}

TEST(LoadProgram, TakesTheWidthOfExpertsFromTheirTensorsWhenItIsNotStated) {
  EXPECT_EQ(error_after("qwen35moe",
                        [](Metadata& metadata, auto&) {
                          metadata.erase("qwen35moe.expert_feed_forward_length");
                          metadata.erase("qwen35moe.expert_shared_feed_forward_length");
                          metadata.erase("qwen35moe.feed_forward_length");
                        }),
            "");
}

std::string error_with_list(const std::string& key, const std::vector<std::int64_t>& values) {
  return error_after(
      "gemma4", [&](Metadata& metadata, auto&) { metadata.set_integers("gemma4." + key, values); });
}

TEST(LoadProgram, RefusesGemmaSettingsThatDoNotFit) {
  EXPECT_THAT(error_with_count("gemma3.attention.sliding_window_pattern", 0),
              HasSubstr("pattern is 0"));
  EXPECT_THAT(error_with_count("gemma3.attention.key_length", 1 << 30), HasSubstr("too small"));
  EXPECT_THAT(error_with_count("gemma4.attention.sliding_window", 0), HasSubstr("window is 0"));
  EXPECT_THAT(error_with_count("gemma4.attention.shared_kv_layers", 5),
              HasSubstr("layer 1 is to share the cache of an earlier full layer"));
  EXPECT_THAT(error_with_count("gemma4.attention.shared_kv_layers", 99), HasSubstr("layer 0 is"));
  EXPECT_THAT(error_with_count("gemma4.rope.dimension_count_swa", 128), HasSubstr("RoPE turns"));
  EXPECT_THAT(error_with_count("gemma4.embedding_length_per_layer_input", 16),
              HasSubstr("per_layer_token_embd"));
  EXPECT_THAT(error_with_list("attention.sliding_window_pattern", {1, 0}),
              HasSubstr("no entry for layer 2"));
  EXPECT_THAT(error_with_list("feed_forward_length", {96, -1}), HasSubstr("of layer 1 is -1"));
  EXPECT_THAT(error_with_list("attention.head_count_kv", {1, 1, 1, 1, 2, 1}),
              HasSubstr("layer 4 has 2 KV heads of 64, but the layer that it shares has 1"));
}

TEST(LoadProgram, RefusesALaterLayerWhoseHeadsAreSmallerThanTheRope) {
  const auto halve_second_heads = [](Metadata& metadata, auto&) {
    metadata.erase("llama.attention.key_length");
    metadata.set_integers("llama.attention.head_count", {6, 12});
    metadata.set_integers("llama.attention.head_count_kv", {2, 4});
  };
  EXPECT_THAT(error_after("llama", halve_second_heads),
              HasSubstr("RoPE turns 16 channels of a head of 8"));
}

TEST(LoadProgram, LimitsTheContextThatAFileClaims) {
  const TemporaryFolder folder;
  ModelRecipe recipe;
  recipe.context_length = 1 << 30;
  write_generated_model(recipe, folder / "model.gguf");
  EXPECT_EQ(load_program(ModelFile(folder / "model.gguf")).trained_context, 1 << 24);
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
