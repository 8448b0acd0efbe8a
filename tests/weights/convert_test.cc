#include "weights/convert/convert.h"

#include <fmt/ranges.h>

#include <cstdint>
#include <limits>
#include <map>
#include <vector>

#include "support/full_disk.h"
#include "support/temporary_folder.h"
#include "weights/helpers.h"
#include "weights/model_file.h"

namespace cairn {
namespace {

using enum ErrorCode;

constexpr std::size_t kWidth = 32;

// JSON values by key.
using Members = std::map<std::string, std::string>;

std::string object(const Members& members) {
  std::vector<std::string> pairs;
  for (const auto& [key, value] : members) {
    pairs.push_back(fmt::format("{:?}: {}", key, value));
  }
  return fmt::format("{{{}}}", fmt::join(pairs, ", "));
}

Members changed(const Members& members, Members changes) {
  changes.insert(members.begin(), members.end());
  return changes;
}

std::string with_length(const std::string& header) {
  return bytes_of<std::uint64_t>(header.size()) + header;
}

// Its values count up from `first`.
struct Ramp {
  std::vector<std::size_t> shape;
  float first = 0;
  std::string dtype = "F32";
};

std::string safetensors(const std::map<std::string, Ramp>& tensors) {
  Members header = {{"__metadata__", R"({"format": "pt"})"}};
  std::string data;
  for (const auto& [name, ramp] : tensors) {
    const std::size_t start = data.size();
    const std::size_t count = ramp.shape[0] * (ramp.shape.size() > 1 ? ramp.shape[1] : 1);
    for (std::size_t index = 0; index < count; ++index) {
      data += bytes_of(ramp.first + static_cast<float>(index));
    }
    header[name] = fmt::format(R"({{"dtype": "{}", "shape": {}, "data_offsets": [{}, {}]}})",
                               ramp.dtype, ramp.shape, start, data.size());
  }
  return with_length(object(header)) + data;
}

// A llama checkpoint of one layer, which a test may change before converting it.
class ConvertTest : public testing::Test {
 protected:
  void SetUp() override {
    tensors["model.embed_tokens.weight"] = {{6, kWidth}};
    tensors["model.norm.weight"] = {{kWidth}};
    for (const char* name : {"input_layernorm", "post_attention_layernorm"}) {
      tensors[fmt::format("model.layers.0.{}.weight", name)] = {{kWidth}};
    }
    for (const char* name : {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate",
                             "mlp.up", "mlp.down"}) {
      tensors[fmt::format("model.layers.0.{}_proj.weight", name)] = {{kWidth, kWidth}};
    }
    save();
  }

  void save() const {
    write_file(folder / "config.json", object(config));
    write_file(folder / "tokenizer.json", object(tokenizer));
    write_file(folder / "model.safetensors", safetensors(tensors));
  }

  ModelFile convert(std::string_view tag = "F32") const {
    convert_to_gguf(folder.path(), tag, output, {});
    return ModelFile(output);
  }

  testing::AssertionResult fails(ErrorCode code, std::string_view words,
                                 std::string_view tag = "F32") const {
    testing::AssertionResult result = fails_with(code, words, [&] { convert(tag); });
    EXPECT_EQ(count_files(output_folder.path()), 0);
    return result;
  }

  testing::AssertionResult fails_on(const std::string& file, const std::string& contents,
                                    ErrorCode code, std::string_view words) const {
    write_file(folder / file, contents);
    return fails(code, words);
  }

  testing::AssertionResult config_fails(const Members& changes, ErrorCode code,
                                        std::string_view words) const {
    write_file(folder / "config.json", object(changed(config, changes)));
    return fails_with(code, words, [&] { check_convertible(folder / "config.json"); });
  }

  testing::AssertionResult tokenizer_fails(const Members& changes, ErrorCode code,
                                           std::string_view words) const {
    return fails_on("tokenizer.json", object(changed(tokenizer, changes)), code, words);
  }

  testing::AssertionResult tensor_fails(const std::string& name, const Ramp& ramp, ErrorCode code,
                                        std::string_view words) const {
    std::map<std::string, Ramp> others = tensors;
    others[name] = ramp;
    return fails_on("model.safetensors", safetensors(others), code, words);
  }

  TemporaryFolder folder;
  TemporaryFolder output_folder;
  std::filesystem::path output = output_folder / "model.gguf";
  std::map<std::string, Ramp> tensors;
  Members config = {{"model_type", R"("llama")"}, {"num_hidden_layers", "1"},
                    {"hidden_size", "32"},        {"intermediate_size", "32"},
                    {"num_attention_heads", "4"}, {"vocab_size", "6"},
                    {"eos_token_id", "[3, 0]"},   {"max_position_embeddings", "512"},
                    {"rope_scaling", "null"},     {"tie_word_embeddings", "true"}};
  Members tokenizer = {
      {"model", R"({"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]})"},
      {"pre_tokenizer", R"({"type": "ByteLevel", "add_prefix_space": false})"},
      {"added_tokens", R"([{"id": 3, "content": "<|end|>"}, {"id": 9, "content": "<no row>"}])"}};
};

TEST_F(ConvertTest, RecordsItsVersionAndReportsProgressToTheEnd) {
  std::vector<std::size_t> steps;
  const std::size_t source_bytes = (6 + 3 + 7 * kWidth) * kWidth * sizeof(float);
  convert_to_gguf(folder.path() / "", "q8_0", output, [&](std::size_t done, std::size_t total) {
    EXPECT_EQ(total, source_bytes);
    steps.push_back(done);
  });
  ASSERT_GT(steps.size(), 1);
  EXPECT_EQ(steps.back(), source_bytes);
  const ModelFile file(output);
  EXPECT_EQ(file.metadata().integer("cairn.converter.version"), kConverterVersion);
  EXPECT_EQ(file.metadata().text("general.name"), folder.path().filename());
  EXPECT_EQ(file.find_tensor("blk.0.ffn_up.weight")->type, GGML_TYPE_Q8_0);
  EXPECT_EQ(file.find_tensor("output_norm.weight")->type, GGML_TYPE_F32);
}

TEST_F(ConvertTest, KeepsALargeTensorInOrderAcrossTasksAndBatches) {
  constexpr std::size_t kRows = 100'003;
  config["intermediate_size"] = std::to_string(kRows);
  tensors["model.layers.0.mlp.gate_proj.weight"].shape[0] = kRows;
  tensors["model.layers.0.mlp.up_proj.weight"].shape[0] = kRows;
  tensors["model.layers.0.mlp.down_proj.weight"].shape[1] = kRows;
  save();
  const ModelFile file = convert();
  for (const char* name : {"blk.0.ffn_up.weight", "blk.0.ffn_down.weight"}) {
    const std::vector<float> values = decode_tensor(*file.find_tensor(name));
    std::size_t in_order = 0;
    while (in_order < values.size() && values[in_order] == static_cast<float>(in_order)) {
      ++in_order;
    }
    EXPECT_EQ(in_order, kRows * kWidth);
  }
}

TEST_F(ConvertTest, DropsATiedOutputOnlyWhenItRepeatsTheEmbedding) {
  tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"];
  save();
  EXPECT_EQ(convert().find_tensor("output.weight"), nullptr);
  tensors["lm_head.weight"].first = 1;
  save();
  EXPECT_NE(convert().find_tensor("output.weight"), nullptr);
}

TEST_F(ConvertTest, TypesAndPadsTheVocabulary) {
  write_file(folder / "tokenizer_config.json",
             R"({"bos_token": {"content": "b"},
                 "added_tokens_decoder": {"4": {"content": "<think>", "special": false}}})");
  const Metadata metadata = convert().metadata();
  EXPECT_EQ(metadata.texts("tokenizer.ggml.tokens"),
            (std::vector<std::string>{"a", "b", "ab", "<|end|>", "<think>", "[PAD5]"}));
  EXPECT_EQ(metadata.integers("tokenizer.ggml.token_type"),
            (std::vector<std::int64_t>{1, 1, 1, 3, 4, 5}));
  EXPECT_EQ(metadata.texts("tokenizer.ggml.merges"), std::vector<std::string>{"a b"});
  EXPECT_EQ(metadata.integer("tokenizer.ggml.bos_token_id"), 1);
  EXPECT_EQ(metadata.integer("tokenizer.ggml.eos_token_id"), 3);
  EXPECT_FALSE(metadata.boolean("tokenizer.ggml.add_bos_token", true));
}

TEST_F(ConvertTest, CarriesTemplatesAndSamplingOver) {
  write_file(folder / "generation_config.json", R"({"temperature": 0.5, "top_k": 20})");
  write_file(folder / "tokenizer_config.json", R"({"chat_template": [
      {"name": "default", "template": "plain"}, {"name": "tool use", "template": "tools"}]})");
  const Metadata metadata = convert().metadata();
  EXPECT_EQ(metadata.text("tokenizer.chat_template"), "plain");
  EXPECT_EQ(metadata.text("tokenizer.chat_template.tool_use"), "tools");
  EXPECT_EQ(metadata.real("general.sampling.temp"), 0.5);
  EXPECT_EQ(metadata.integer("general.sampling.top_k"), 20);
}

TEST_F(ConvertTest, ReadsFilesWithAByteOrderMarkAndCrlf) {
  write_file(folder / "config.json", "\xEF\xBB\xBF" + object(config) + "\r\n");
  write_file(folder / "tokenizer_config.json", R"({"chat_template": "older"})");
  write_file(folder / "chat_template.jinja", "\xEF\xBB\xBFone\r\n\r\ntwo");
  EXPECT_EQ(convert().metadata().text("tokenizer.chat_template"), "one\n\ntwo");
}

TEST(CanonicalQuantization, TakesAnyCaseAndListsTheTags) {
  EXPECT_EQ(canonical_quantization("q4_k_m"), "Q4_K_M");
  EXPECT_TRUE(
      fails_with(kInvalidArgument, "F16, BF16, Q8_0", [] { canonical_quantization("Q9"); }));
}

TEST_F(ConvertTest, NamesWhatItCannotConvert) {
  const std::string hybrid = R"("qwen3_5_text")";
  const std::vector<std::pair<Members, std::string>> cases = {
      {{{"model_type", R"("mamba")"}}, "\"mamba\""},
      {{{"architectures", R"(["LlamaForSequenceClassification"])"}}, "does not generate text"},
      {{{"quantization_config", "{}"}}, "already quantised"},
      {{{"hidden_act", R"("gelu")"}}, "\"gelu\""},
      {{{"mlp_bias", "true"}}, "feed-forward biases"},
      {{{"model_type", R"("qwen3")"}, {"attention_bias", "true"}}, "attention biases"},
      {{{"model_type", R"("mistral")"}, {"sliding_window", "64"}}, "sliding-window"},
      {{{"use_sliding_window", "true"}, {"sliding_window", "64"}}, "sliding-window"},
      {{{"partial_rotary_factor", "0.5"}}, "share of each head"},
      {{{"rope_scaling", R"({"type": "dynamic"})"}}, "\"dynamic\""},
      {{{"rope_parameters", R"({"rope_type": "yarn", "beta_fast": 8})"}}, "beta_fast"},
      {{{"model_type", hybrid}, {"linear_value_head_dim", "64"}}, "different sizes"},
      {{{"model_type", hybrid}, {"layer_types", R"(["sliding_attention"])"}}, "of the type"},
      {{{"model_type", R"("gemma3")"},
        {"num_hidden_layers", "2"},
        {"layer_types", R"(["full_attention", "sliding_attention"])"}},
       "irregular"},
      {{{"model_type", R"("gemma3")"}, {"attn_logit_softcapping", "50"}}, "cap on attention"},
      {{{"model_type", R"("gemma4")"}, {"use_bidirectional_attention", R"("all")"}},
       "later tokens"},
      {{{"model_type", R"("gemma4")"}, {"per_layer_config", R"({"0": {"skip": ["mlp"]}})"}},
       "single layer"},
      {{{"model_type", R"("qwen3_moe")"},
        {"num_experts", "4"},
        {"num_experts_per_tok", "2"},
        {"moe_intermediate_size", "8"}},
       "add up to one"},
      {{{"draft_vocab_size", "4"}, {"eagle_aux_hidden_state_layer_ids", "[1, 2]"}}, "three"},
      {{{"architectures", R"(["Qwen3DSparkModel"])"},
        {"mask_token_id", "0"},
        {"target_layer_ids", "[1]"},
        {"markov_head_type", R"("rnn")"}},
       "Markov head"},
  };
  for (const auto& [changes, words] : cases) {
    EXPECT_TRUE(config_fails(changes, kUnsupported, words));
  }
}

TEST_F(ConvertTest, NamesTheBadKeyOfAConfig) {
  for (const char* value : {"null", "0", "-1", "1.5", "\"32\"", "[]", "99999999999"}) {
    EXPECT_TRUE(config_fails({{"hidden_size", value}}, kBadModel, "\"hidden_size\"")) << value;
  }
  EXPECT_TRUE(config_fails({{"num_key_value_heads", "3"}}, kBadModel, "a divisor"));
  EXPECT_TRUE(config_fails({{"head_dim", "7"}}, kBadModel, "whole pairs"));
  EXPECT_TRUE(config_fails({{"rope_theta", "0"}}, kBadModel, "above zero"));
  EXPECT_TRUE(config_fails({{"rope_theta", "1e999"}}, kBadModel, "too large"));
  EXPECT_TRUE(
      config_fails({{"rope_scaling", R"({"type": "linear"})"}}, kBadModel, "rope_scaling.factor"));
  EXPECT_TRUE(fails_on("config.json", "{\"model", kBadModel, "config.json is not valid JSON"));
  EXPECT_TRUE(fails_on("config.json", "[]", kBadModel, "should hold an object"));
}

TEST_F(ConvertTest, LimitsTheSizesThatNoTensorVouchesFor) {
  EXPECT_TRUE(config_fails({{"num_hidden_layers", "1025"}}, kBadModel, "from 1 to 1024"));
  EXPECT_TRUE(config_fails({{"vocab_size", "1048577"}}, kBadModel, "from 1 to 1048576"));
}

TEST_F(ConvertTest, KeepsOnlyTheStartOfAHugeKeyForItsMessages) {
  const std::string header =
      object({{std::string(1000, 'k'), R"({"dtype": "F32", "shape": [-1]})"}});
  EXPECT_TRUE(fails_on("model.safetensors", with_length(header), kBadModel,
                       "at \"" + std::string(128, 'k') + "....shape[0]"));
}

TEST_F(ConvertTest, ReadsATemplateOfMillionsOfLines) {
  std::string lines = "\r\n";
  for (int doubling = 0; doubling < 22; ++doubling) {
    lines += lines;
  }
  write_file(folder / "chat_template.jinja", lines);
  EXPECT_TRUE(convert().metadata().text("tokenizer.chat_template") == std::string(1 << 22, '\n'));
}

TEST_F(ConvertTest, NamesAMissingFile) {
  for (const char* name : {"config.json", "tokenizer.json", "model.safetensors"}) {
    save();
    std::filesystem::remove(folder / name);
    EXPECT_TRUE(fails(kNotFound, name));
  }
}

TEST_F(ConvertTest, RejectsDamagedSafetensors) {
  const auto rejects = [&](const std::string& contents, std::string_view words) {
    return fails_on("model.safetensors", contents, kBadModel, words);
  };
  const auto entry = [](const char* shape, const char* offsets) {
    return object({{"dtype", "\"F32\""}, {"shape", shape}, {"data_offsets", offsets}});
  };
  const auto file = [](const Members& header) {
    return with_length(object(header)) + std::string(16, '\0');
  };
  const std::string whole = safetensors(tensors);
  for (const std::size_t size : {std::size_t{3}, std::size_t{100}, whole.size() - 1}) {
    EXPECT_TRUE(rejects(whole.substr(0, size), "is truncated"));
  }
  EXPECT_TRUE(rejects("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"));
  EXPECT_TRUE(rejects("not safetensors at all", "does not start with a safetensors header"));
  EXPECT_TRUE(rejects(with_length("{\"t"), "not valid JSON"));
  EXPECT_TRUE(rejects(file({{"t", entry("[1]", "[8, 4]")}}), "a start and an end"));
  EXPECT_TRUE(rejects(file({{"t", entry("[-1]", "[0, 4]")}}), "t.shape[0]"));
  EXPECT_TRUE(rejects(file({{"t", entry("[2]", "[0, 4]")}}), "does not match its shape"));
  EXPECT_TRUE(rejects(file({{"t", entry("[4611686018427387905]", "[0, 4]")}}), "does not match"));
  EXPECT_TRUE(
      rejects(file({{"t", entry("[2]", "[0, 8]")}, {"u", entry("[1]", "[4, 8]")}}), "overlap"));
}

TEST_F(ConvertTest, ChecksTheShardsOfAnIndex) {
  std::filesystem::rename(folder / "model.safetensors", folder / "one");
  write_file(folder / "two", safetensors({{"model.norm.weight", {{kWidth}}}}));
  const auto rejects = [&](const std::string& shard, ErrorCode code, std::string_view words) {
    const std::string shards = object({{"a", "\"one\""}, {"b", fmt::format("{:?}", shard)}});
    return fails_on("model.safetensors.index.json", object({{"weight_map", shards}}), code, words);
  };
  EXPECT_TRUE(rejects("three", kNotFound, "lacks the shard \"three\""));
  EXPECT_TRUE(rejects("../two", kBadModel, "in the same folder"));
  EXPECT_TRUE(rejects("two", kBadModel, "also in another shard"));
}

TEST_F(ConvertTest, NamesATensorThatDoesNotFitTheConfig) {
  const std::string norm = "model.norm.weight";
  EXPECT_TRUE(tensor_fails(norm, {{31}}, kBadModel, "shape [31], but config.json calls for [32]"));
  EXPECT_TRUE(tensor_fails(norm, {{kWidth}, 0, "I32"}, kUnsupported, "as \"I32\""));
  EXPECT_TRUE(tensor_fails("model.norm.bias", {{kWidth}}, kUnsupported, "model.norm.bias"));
  config["tie_word_embeddings"] = "false";
  save();
  EXPECT_TRUE(fails(kBadModel, "lacks the tensor lm_head.weight"));
}

TEST_F(ConvertTest, NeverWritesAValueThatIsNotFinite) {
  const std::string name = "model.layers.0.mlp.up_proj.weight";
  const Ramp not_a_number = {{kWidth, kWidth}, std::numeric_limits<float>::quiet_NaN()};
  EXPECT_TRUE(tensor_fails(name, not_a_number, kBadModel, "up_proj.weight holds nan"));
  tensors[name].first = 1e5F;
  save();
  EXPECT_TRUE(fails(kUnsupported, "convert to BF16", "F16"));
  EXPECT_NEAR(decode_tensor(*convert("BF16").find_tensor("blk.0.ffn_up.weight"))[0], 1e5, 500);
}

TEST_F(ConvertTest, NamesATokenizerThatItCannotReproduce) {
  const std::string unknown_split = R"({"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "a+"}},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]})";
  const std::vector<std::pair<Members, std::string>> cases = {
      {{{"model", R"({"type": "Unigram"})"}}, "\"Unigram\""},
      {{{"normalizer", R"({"type": "Lowercase"})"}}, "\"Lowercase\""},
      {{{"pre_tokenizer", unknown_split}}, "unknown pattern"},
      {{{"pre_tokenizer", R"({"type": "Whitespace"})"}}, "cannot spell every byte"},
      {{{"pre_tokenizer", R"({"type": "Metaspace", "replacement": "▁", "split": false})"},
        {"model", R"({"byte_fallback": true, "vocab": {}})"}},
       "no token for the byte <0x00>"},
  };
  for (const auto& [changes, words] : cases) {
    EXPECT_TRUE(tokenizer_fails(changes, kUnsupported, words));
  }
}

TEST_F(ConvertTest, RejectsAVocabularyThatWouldMisleadLibllama) {
  EXPECT_TRUE(tokenizer_fails({{"model", R"({"vocab": {"a": 6}})"}}, kBadModel, "vocab_size of 6"));
  EXPECT_TRUE(tokenizer_fails({{"model", R"({"vocab": {"a": 0, "b": 0}})"}}, kBadModel, "its own"));
  EXPECT_TRUE(tokenizer_fails({{"model", R"({"vocab": {}, "merges": ["ab"]})"}}, kBadModel,
                              "two tokens at \"model.merges[0]\""));
  EXPECT_TRUE(tokenizer_fails({{"added_tokens", R"([{"id": 4, "content": "ab"}])"}}, kBadModel,
                              "\"ab\" only once"));
  config.erase("eos_token_id");
  save();
  EXPECT_TRUE(fails(kBadModel, "eos_token"));
}

TEST_F(ConvertTest, AFullDiskLeavesNoFile) {
  EXPECT_TRUE(fails_with(kIo, "free some disk space", [&] {
    const FullDisk disk(10'000);
    convert();
  }));
  EXPECT_EQ(count_files(output_folder.path()), 0);
}

}  // namespace
}  // namespace cairn
