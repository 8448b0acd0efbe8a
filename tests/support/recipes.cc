#include "base/error.h"
#include "support/generated_model.h"
#include "support/generated_vocabulary.h"

namespace cairn {
namespace {

// The other tiny shapes have heads too small for KVarN.
ModelRecipe tiny_wide_heads() {
  ModelRecipe recipe;
  recipe.heads = 4;
  recipe.head_size = 64;
  return recipe;
}

// For long chats. As in Qwen3.5-0.8B, its recurrent state is as large as the F16 keys and values
// of about 1,600 tokens, and the generation prompt has a think tag that the history lacks.
ModelRecipe tiny_long_hybrid() {
  ModelRecipe recipe = tiny_recipe("qwen35");
  recipe.width = 32;
  recipe.ffn_width = 32;
  recipe.heads = 1;
  recipe.kv_heads = 1;
  recipe.head_size = 64;
  recipe.context_length = 65536;
  recipe.attention_interval = 4;
  recipe.delta_key_heads = 1;
  recipe.delta_value_heads = 2;
  recipe.delta_head_size = 128;
  recipe.chat_template =
      "{% for message in messages %}"
      "{{ '<|im_start|>' + message.role + '\\n' + message.content | trim + '<|im_end|>\\n' }}"
      "{% endfor %}"
      "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n<think>\\n' }}{% endif %}";
  return recipe;
}

// A hybrid whose cache and recurrent state are large beside its weights and arithmetic.
ModelRecipe tiny_large_state() {
  ModelRecipe recipe = tiny_recipe("qwen35");
  recipe.width = 32;
  recipe.heads = 8;
  recipe.kv_heads = 8;
  recipe.head_size = 128;
  recipe.delta_value_heads = 4;
  recipe.delta_head_size = 128;
  return recipe;
}

// The cheapest hybrid that KVarN can store, for tests that read millions of tokens.
ModelRecipe tiny_least_hybrid() {
  ModelRecipe recipe = tiny_recipe("qwen35");
  recipe.layers = 2;
  recipe.width = 32;
  recipe.ffn_width = 32;
  recipe.heads = 1;
  recipe.kv_heads = 1;
  recipe.head_size = 64;
  recipe.delta_key_heads = 1;
  recipe.delta_value_heads = 1;
  return recipe;
}

ModelRecipe qwen3_0_6b() {
  ModelRecipe recipe;
  recipe.architecture = "qwen3";
  recipe.layers = 28;
  recipe.width = 1024;
  recipe.ffn_width = 3072;
  recipe.heads = 16;
  recipe.kv_heads = 8;
  recipe.head_size = 128;
  recipe.vocabulary_size = 151936;
  recipe.context_length = 40960;
  recipe.tied_output = true;
  recipe.rope_base = 1e6;
  recipe.distinct_rows = 2048;
  return recipe;
}

ModelRecipe qwen35_0_8b() {
  ModelRecipe recipe;
  recipe.architecture = "qwen35";
  recipe.layers = 24;
  recipe.width = 1024;
  recipe.ffn_width = 3584;
  recipe.heads = 8;
  recipe.kv_heads = 2;
  recipe.head_size = 256;
  recipe.rope_dims = 64;
  recipe.vocabulary_size = 248320;
  recipe.context_length = 262144;
  recipe.tied_output = true;
  recipe.attention_interval = 4;
  recipe.delta_key_heads = 16;
  recipe.delta_value_heads = 16;
  recipe.delta_head_size = 128;
  recipe.rope_base = 1e7;
  recipe.distinct_rows = 2048;
  return recipe;
}

// Qwen3-30B-A3B with 4 of its 48 layers. The vocabulary shrinks alike, so that the logits stay as
// small a part of a token's work.
ModelRecipe qwen3_30b_a3b_4l() {
  ModelRecipe recipe = qwen3_0_6b();
  recipe.architecture = "qwen3moe";
  recipe.layers = 4;
  recipe.width = 2048;
  recipe.ffn_width = 6144;
  recipe.heads = 32;
  recipe.kv_heads = 4;
  recipe.vocabulary_size = 12672;
  recipe.tied_output = false;
  recipe.experts = 128;
  recipe.used_experts = 8;
  recipe.expert_width = 768;
  return recipe;
}

// Qwen3.8-Flash-Next with 4 of its 48 layers, a twelfth of its vocabulary, and 1 in 200 of the rows
// of its n-gram table.
ModelRecipe qwen38_flash_next_4l() {
  ModelRecipe recipe = qwen35_0_8b();
  recipe.architecture = "qwen4exp";
  recipe.layers = 4;
  recipe.width = 2560;
  recipe.ffn_width = recipe.expert_width = 640;
  recipe.heads = 24;
  recipe.vocabulary_size = 20736;
  recipe.tied_output = false;
  recipe.delta_value_heads = 48;
  recipe.experts = 512;
  recipe.used_experts = 10;
  recipe.streams = 4;
  recipe.low_rank = 320;
  recipe.index_heads = 4;
  recipe.index_head_size = 128;
  recipe.selected_tokens = 2048;
  recipe.ngram_heads = 16;
  recipe.ngram_head_size = 160;
  recipe.ngram_rows = 100003;
  return recipe;
}

ModelRecipe tiny_qwen4exp() {
  ModelRecipe recipe = tiny_recipe("qwen35moe");
  recipe.architecture = "qwen4exp";
  recipe.streams = 4;
  return recipe;
}

// Its experts and a trace's states take tens of MiB each, so that a split between them matters.
ModelRecipe tiny_many_experts() {
  ModelRecipe recipe = tiny_recipe("qwen35moe");
  recipe.experts = 48;
  recipe.expert_width = 256;
  recipe.heads = recipe.kv_heads = 4;
  recipe.head_size = 128;
  recipe.delta_head_size = 96;
  return recipe;
}

ModelRecipe tiny_gemma3() {
  ModelRecipe recipe;
  recipe.architecture = "gemma3";
  recipe.layers = 4;
  recipe.heads = 4;
  recipe.head_size = 64;
  recipe.tied_output = true;
  recipe.attention_interval = 3;
  recipe.window = 48;
  recipe.rope_scaling = "linear";
  return recipe;
}

// Shaped as the small models are: embeddings for each layer, and a shared cache.
ModelRecipe tiny_gemma4() {
  ModelRecipe recipe;
  recipe.architecture = "gemma4";
  recipe.layers = 6;
  recipe.ffn_width = 96;
  recipe.heads = 2;
  recipe.kv_heads = 1;
  recipe.head_size = 128;
  recipe.window_head_size = 64;
  recipe.tied_output = true;
  recipe.window = 40;
  recipe.soft_cap = 6;
  recipe.sharing_layers = 2;
  recipe.layer_embedding = 32;
  return recipe;
}

// Shaped as the large ones are. Its window is longer than a page.
ModelRecipe tiny_gemma4_moe() {
  ModelRecipe recipe = tiny_gemma4();
  recipe.layers = 3;
  recipe.window = 150;
  recipe.window_kv_heads = 2;
  recipe.keys_as_values = true;
  recipe.sharing_layers = 0;
  recipe.layer_embedding = 0;
  recipe.experts = 10;
  recipe.fused_experts = true;
  return recipe;
}

}  // namespace

ModelRecipe tiny_recipe(std::string_view architecture) {
  if (architecture == "qwen4exp") {
    return tiny_qwen4exp();
  }
  if (architecture == "gemma3") {
    return tiny_gemma3();
  }
  if (architecture == "gemma4") {
    return tiny_gemma4();
  }
  if (architecture == "gemma4-moe") {
    return tiny_gemma4_moe();
  }
  ModelRecipe recipe;
  recipe.architecture = architecture;
  recipe.experts = architecture.ends_with("moe") ? 10 : 0;
  if (architecture == "qwen2") {
    recipe.width = 160;
    recipe.ffn_width = 224;
    recipe.heads = 4;
    recipe.kv_heads = 1;
    recipe.head_size = 40;
  } else if (architecture == "qwen3" || architecture == "qwen3moe") {
    recipe.heads = 12;
    recipe.kv_heads = 3;
    recipe.head_size = 24;
    recipe.tied_output = true;
  } else if (architecture == "qwen35" || architecture == "qwen35moe") {
    recipe.layers = 4;
    recipe.head_size = 32;
    recipe.rope_dims = 16;
    recipe.tied_output = true;
  } else if (architecture != "llama") {
    fail(ErrorCode::kInvalidArgument,
         "no tiny {} model; choose llama, qwen2, qwen3, qwen3moe, qwen35, qwen35moe, qwen4exp, "
         "gemma3, gemma4 or gemma4-moe",
         architecture);
  }
  return recipe;
}

ModelRecipe named_recipe(std::string_view shape) {
  constexpr std::string_view kTiny = "tiny-";
  if (shape == "tiny-wide-heads") {
    return tiny_wide_heads();
  }
  if (shape == "tiny-long-hybrid") {
    return tiny_long_hybrid();
  }
  if (shape == "tiny-large-state") {
    return tiny_large_state();
  }
  if (shape == "tiny-least-hybrid") {
    return tiny_least_hybrid();
  }
  if (shape == "tiny-many-experts") {
    return tiny_many_experts();
  }
  if (shape == "tiny-long-window") {
    ModelRecipe recipe = tiny_gemma3();
    recipe.window = 1024;
    return recipe;
  }
  if (shape == "tiny-letter-pairs") {
    ModelRecipe recipe = tiny_least_hybrid();
    recipe.vocabulary_size = kSizeWithLetterPairs;
    return recipe;
  }
  if (shape.starts_with(kTiny)) {
    return tiny_recipe(shape.substr(kTiny.size()));
  }
  if (shape == "qwen3-0.6b") {
    return qwen3_0_6b();
  }
  if (shape == "qwen3.5-0.8b") {
    return qwen35_0_8b();
  }
  if (shape == "qwen3-30b-a3b-4l") {
    return qwen3_30b_a3b_4l();
  }
  if (shape == "qwen3.8-flash-next-4l") {
    return qwen38_flash_next_4l();
  }
  fail(ErrorCode::kInvalidArgument,
       "no shape {}; choose tiny-ARCHITECTURE, tiny-wide-heads, tiny-long-window, "
       "tiny-long-hybrid, tiny-large-state, tiny-least-hybrid, tiny-letter-pairs, "
       "tiny-many-experts, qwen3-0.6b, qwen3.5-0.8b, qwen3-30b-a3b-4l or qwen3.8-flash-next-4l",
       shape);
}

}  // namespace cairn
