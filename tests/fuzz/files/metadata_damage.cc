#include "fuzz/files/metadata_damage.h"

#include <array>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace cairn::fuzz {
namespace {

// Keys that the samples lack. Those with a leading dot follow the architecture's name.
constexpr std::array kWholeKeys = {".nextn_predict_layers",
                                   ".expert_count",
                                   ".attention.key_length_swa",
                                   ".attention.shared_kv_layers",
                                   ".attention.sliding_window_pattern",
                                   ".rope.dimension_count_swa",
                                   "split.count",
                                   "split.no",
                                   "general.sampling.top_k",
                                   "general.sampling.mirostat",
                                   "general.sampling.penalty_last_n",
                                   "tokenizer.ggml.eot_token_id",
                                   "tokenizer.ggml.fim_pad_token_id",
                                   "tokenizer.ggml.unknown_token_id"};
constexpr std::array kRealKeys = {".attention.scale",          ".final_logit_softcapping",
                                  ".rope.scaling.attn_factor", ".rope.scale_linear",
                                  "general.sampling.temp",     "general.sampling.penalty_repeat"};
constexpr std::array kFlagKeys = {"tokenizer.ggml.add_bos_token", "tokenizer.ggml.add_eos_token",
                                  "tokenizer.ggml.add_space_prefix"};

// Names that Cairn or libllama treat specially, and malformed tokens.
constexpr std::array kSpecialTexts = {"",
                                      " ",
                                      "\n",
                                      "\xC3",
                                      "\xF7\xBF\xBF\xBF",
                                      "▁",
                                      "<0x",
                                      "<0x0A>",
                                      "[EMPTY_0]",
                                      "</s>",
                                      "<|end|>",
                                      "<|call|>",
                                      "<|return|>",
                                      "<|tool_response>",
                                      "<mask>",
                                      "phi3",
                                      "modern-bert",
                                      "none",
                                      "linear",
                                      "yarn",
                                      "gpt2",
                                      "llama",
                                      "gemma3",
                                      "gemma4",
                                      "qwen3",
                                      "qwen35",
                                      "qwen3moe",
                                      "eagle3",
                                      "dflash",
                                      "gemma4-assistant"};
constexpr std::array kPreTokenizers = {
    "default", "llama-bpe", "qwen35",     "tekken",       "gpt-4o",       "smollm", "kimi-k2",
    "gemma4",  "falcon",    "sarvam-moe", "deepseek-llm", "jina-v2-code", "afmoe",  "chameleon"};

void damage_element(bool& value, Dice& /*dice*/) {
  value = !value;
}

void damage_element(std::int64_t& value, Dice& dice) {
  value = dice.integer_for(value);
}

void damage_element(double& value, Dice& dice) {
  value = dice.real_for(value);
}

void damage_element(std::string& value, Dice& dice) {
  const std::string special = dice.element(kSpecialTexts);
  if (dice.one_in(2) || special.empty()) {
    value = special;
  } else if (dice.one_in(2)) {
    const auto count = dice.one_of<std::size_t>({100, 5000, 60000});
    value.append(count, dice.one_of({'a', ' ', '\n', '\xFF'}));
  } else {
    value.insert(dice.below(value.size() + 1), special);
  }
}

template <class Item>
void damage_element(std::vector<Item>& items, Dice& dice) {
  if (items.empty() || dice.one_in(8)) {
    items.resize(dice.below(items.size() + 3));
  } else if (dice.one_in(8)) {
    dice.element(items) = dice.element(items);
  } else if (dice.one_in(8) && !std::is_same_v<Item, std::string>) {
    damage_element(items.front(), dice);
    items.assign(items.size(), Item(items.front()));
  } else {
    damage_element(dice.element(items), dice);
  }
}

void add_key(Metadata& metadata, Dice& dice) {
  const Metadata::Value* architecture = metadata.find("general.architecture");
  const auto* name =
      architecture != nullptr ? std::get_if<std::string>(&architecture->data) : nullptr;
  const auto key_from = [&](const auto& keys) {
    const std::string key = dice.element(keys);
    return key.starts_with('.') && name != nullptr ? *name + key : key;
  };
  switch (dice.below(5)) {
    case 0:
      return metadata.set_text("tokenizer.ggml.pre", dice.element(kPreTokenizers));
    case 1: {
      const std::string key = key_from(kFlagKeys);
      return metadata.set_boolean(key, dice.one_in(2));
    }
    case 2: {
      const std::string key = key_from(kRealKeys);
      return metadata.set_real(key, dice.real_for(1.5));
    }
    default: {
      const std::string key = key_from(kWholeKeys);
      return metadata.set(key, {GGUF_TYPE_INT64, dice.integer_for(2)});
    }
  }
}

// A vocabulary's lists hold most of a file's values, so they are picked more often.
const std::string& pick_key(const Metadata& metadata, Dice& dice) {
  const auto list = metadata.entries().find(
      dice.one_of({"tokenizer.ggml.tokens", "tokenizer.ggml.token_type", "tokenizer.ggml.merges"}));
  return list != metadata.entries().end() && dice.one_in(3)
             ? list->first
             : dice.element(metadata.entries()).first;
}

}  // namespace

void damage_metadata(Metadata& metadata, Dice& dice) {
  if (metadata.entries().empty() || dice.one_in(5)) {
    add_key(metadata, dice);
    return;
  }
  const std::string key = pick_key(metadata, dice);
  if (dice.one_in(6)) {
    metadata.erase(key);
    return;
  }
  Metadata::Value value =
      dice.one_in(10) ? dice.element(metadata.entries()).second : *metadata.find(key);
  if (const auto* number = std::get_if<std::int64_t>(&value.data)) {
    value.type = GGUF_TYPE_INT64;
    if (dice.one_in(4)) {
      value.data = std::vector<std::int64_t>(4, *number);  // One for each layer.
    }
  }
  std::visit([&](auto& data) { damage_element(data, dice); }, value.data);
  metadata.set(key, std::move(value));
}

}  // namespace cairn::fuzz
