// Qwen3.8-Flash-Next, and its head for multi-token prediction.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "weights/convert/families/families.h"
#include "weights/convert/families/hybrid.h"
#include "weights/flash_next_limits.h"

namespace cairn {
namespace {

struct NgramTable {
  std::size_t layer = 0;
  std::size_t longest = 0;
  std::size_t heads = 0;
  std::size_t head_size = 0;
  std::size_t taps = 0;
};

struct FlashNext {
  Hybrid hybrid;
  std::size_t streams = 0;
  std::size_t low_rank = 0;
  std::size_t index_heads = 0;
  std::size_t index_head_size = 0;
  std::size_t block_tokens = 0;
  std::optional<NgramTable> ngrams;
};

std::size_t size_within(const JsonValue& value, std::size_t least, std::size_t most,
                        std::size_t fallback = 0) {
  const std::size_t size = size_at(value, fallback);
  if (size < least || size > most) {
    value.reject(fmt::format("a number from {} to {}", least, most));
  }
  return size;
}

void read_indexer(ConfigReader& reader, FlashNext& flash) {
  const JsonValue& text = reader.text;
  flash.index_heads =
      reader.record("attention.indexer.head_count", size_at(text["indexer_n_heads"]));
  flash.index_head_size =
      reader.record("attention.indexer.key_length", size_at(text["indexer_head_dim"]));
  flash.block_tokens = size_at(text["indexer_compress_ratio"]);
  if (kLongestIndexBlock % flash.block_tokens != 0) {
    text["indexer_compress_ratio"].reject(fmt::format("a divisor of {}", kLongestIndexBlock));
  }
  const std::size_t budget = reader.record(
      "attention.indexer.top_k", size_within(text["indexer_budget"], 1, kMostSelectedTokens));
  if (budget % flash.block_tokens != 0) {
    text["indexer_budget"].reject("a multiple of indexer_compress_ratio");
  }
  if (size_at(text["indexer_kv_heads"], 1) != 1) {
    text["indexer_kv_heads"].refuse("an indexer with several key heads");
  }
}

std::optional<NgramTable> read_ngram_table(ConfigReader& reader) {
  const JsonValue& text = reader.text;
  const std::vector<JsonValue> layers = text["ple_layer_ids"].elements();
  if (layers.empty()) {
    return std::nullopt;
  }
  if (layers.size() > 1) {
    text["ple_layer_ids"].refuse("n-gram embeddings in several layers");
  }
  NgramTable table;
  table.layer = size_at(layers.front()) - 1;
  if (table.layer >= reader.model.layers) {
    layers.front().reject("the number of a layer, from 1");
  }
  reader.model.metadata.set_integers(reader.key("ple.layers"),
                                     {static_cast<std::int64_t>(table.layer)});
  table.longest =
      reader.record("ple.ngram_size", size_within(text["ngram_size"], 2, kLongestNgram, 3));
  table.heads = (table.longest - 1) *
                reader.record("ple.heads_per_ngram", size_at(text["heads_per_ngram"], 8));
  table.taps = reader.record("ple.conv_kernel", size_at(text["ple_conv_kernel_size"], 4));
  const std::size_t width = size_at(text["ple_embed_dim"], reader.model.width);
  if (width % table.heads != 0) {
    text["ple_embed_dim"].reject("a multiple of the number of n-gram heads");
  }
  table.head_size = reader.record("embedding_length_per_layer_input", width / table.heads);
  const JsonValue ends = text["eos_token_id"];
  const bool is_listed = ends.is_list() && !ends.elements().empty();
  const JsonValue end = is_listed ? ends.elements().front() : ends;
  if (!end.is_count()) {
    end.reject("a token's id");
  }
  reader.record("ple.eos_token_id", size_or_zero_at(end));
  return table;
}

void add_stream_mix(TensorMapper& mapper, const FlashNext& flash, const std::string& target,
                    const std::string& source, bool injects) {
  const std::size_t all = flash.streams * mapper.model().width;
  mapper.add_norm(target + "_norm", source + ".hc_norm", all);
  mapper.add_matrix(target + "_down", source + ".input_mix_weight_down", flash.low_rank, all);
  mapper.add_matrix(target + "_up", source + ".input_mix_weight_up", all, flash.low_rank);
  if (injects) {
    mapper.add_matrix(target + "_inject", source + ".block_inject_weight", flash.streams, all);
  }
}

void add_indexer(TensorMapper& mapper, const FlashNext& flash) {
  const std::size_t width = mapper.model().width;
  const std::size_t size = flash.index_head_size;
  const std::size_t queries = flash.index_heads * size;
  SourceRows rows = mapper.take("self_attn.indexer.index_qk_proj.weight", {queries + size, width});
  mapper.add_joined("indexer.q_proj.weight", {queries, width}, {rows});
  rows.first = queries;
  mapper.add_joined("indexer.k_proj.weight", {size, width}, {rows});
  mapper.add_norm("indexer.q_norm", "self_attn.indexer.q_layernorm", size);
  mapper.add_norm("indexer.k_norm", "self_attn.indexer.k_layernorm", size);
}

// The table is one tensor, or shards of any sizes.
void add_ngram_rows(TensorMapper& mapper, const NgramTable& table) {
  const std::string module = "ple.ple_embedding.ngram_embedding.";
  std::vector<SourceRows> shards;
  std::size_t total = 0;
  const auto take = [&](const std::string& name) {
    const StoredTensor* stored = mapper.find(name);
    const std::size_t rows = stored == nullptr || stored->shape.empty() ? 0 : stored->shape.front();
    SourceRows source = mapper.take(name, {rows, table.head_size});
    if (rows > 0) {
      source.count = rows;
      total += rows;
      shards.push_back(std::move(source));
    }
  };
  const auto shard = [&](std::size_t index) {
    return fmt::format("{}shard_{}.weight", module, index);
  };
  for (std::size_t index = 0; mapper.has(shard(index)); ++index) {
    take(shard(index));
  }
  if (shards.empty()) {
    take(module + "weight");
  }

  ModelConfig& model = mapper.model();
  const auto keep = [&](const char* key, const std::string& name, std::size_t count) {
    std::vector<std::int64_t> values = mapper.take_integers("ple.ple_embedding." + name, count);
    model.metadata.set(fmt::format("{}.ple.{}", model.architecture, key),
                       {GGUF_TYPE_UINT64, values});
    return values;
  };
  keep("layer_multipliers", "layer_multipliers", table.longest);
  const auto offsets = keep("head_offsets", "ngram_heads_offsets", table.heads);
  const auto sizes = keep("head_vocab_sizes", "ngram_heads_vocab_sizes", table.heads);
  for (std::size_t head = 0; head < table.heads; ++head) {
    if (sizes[head] == 0 ||
        static_cast<std::size_t>(offsets[head]) + static_cast<std::size_t>(sizes[head]) > total) {
      fail(ErrorCode::kBadModel,
           "the n-gram table has {} rows, and its head {} lies outside them; download the model "
           "again",
           total, head);
    }
  }
  mapper.enter("", "");
  mapper.add_joined("per_layer_token_embd.weight", {total, table.head_size}, std::move(shards));
}

void add_ngram_layer(TensorMapper& mapper, const FlashNext& flash, const NgramTable& table) {
  const std::size_t width = mapper.model().width;
  const std::size_t all = flash.streams * width;
  mapper.enter_layer(table.layer);
  mapper.add_matrix("ple_key", "ple.key_proj", all, table.heads * table.head_size);
  mapper.add_matrix("ple_value", "ple.value_proj", width, table.heads * table.head_size);
  for (const std::string name : {"norm_key", "norm_query", "norm_conv"}) {
    mapper.add_norm("ple_" + name, "ple." + name, all);
  }
  mapper.add_joined("ple_conv1d.weight", {all, table.taps},
                    {mapper.take("ple.conv1d.weight", {all, 1, table.taps})});
  add_ngram_rows(mapper, table);
}

void add_stream_layer(TensorMapper& mapper, const FlashNext& flash, bool is_attention) {
  add_stream_mix(mapper, flash, "hc_attn", "attn_hyper_connection", true);
  add_mixer(mapper, flash.hybrid, is_attention);
  if (is_attention) {
    add_indexer(mapper, flash);
  }
  add_stream_mix(mapper, flash, "hc_ffn", "mlp_hyper_connection", true);
  add_expert_block(mapper, flash.hybrid);
}

// Returns whether there is one. transformers saves a model without it but with its settings.
bool add_stream_head(TensorMapper& mapper, const FlashNext& flash) {
  ModelConfig& model = mapper.model();
  const std::string block = fmt::format("blk.{}.", model.layers);
  mapper.enter(block + "nextn.", "mtp.");
  mapper.leave_out("");
  if (!mapper.has("fc_embedding.weight")) {
    return false;
  }
  const TensorMapper::Shape square = {model.width, model.width};
  const SourceRows hidden = mapper.take("fc_hidden.weight", square);
  mapper
      .add_joined("eh_proj.weight", {model.width, 2 * model.width},
                  {mapper.take("fc_embedding.weight", square)})
      .right_half = hidden;
  mapper.add_norm("enorm", "pre_fc_norm_embedding", model.width);
  mapper.add_norm("hnorm", "pre_fc_norm_hidden", flash.streams * model.width);
  add_stream_mix(mapper, flash, "hc_head", "hyper_connection_mixer", false);
  mapper.enter(block, "mtp.layers.0.");
  add_stream_layer(mapper, flash, true);
  record_prediction_head(model);
  return true;
}

void map_flash_next(TensorMapper& mapper, const FlashNext& flash) {
  ModelConfig& model = mapper.model();
  const auto ratio = static_cast<std::int64_t>(flash.block_tokens);
  std::vector<std::int64_t> ratios;
  mapper.shift_norms();
  mapper.add_ends(/*has_norm=*/false);
  add_stream_mix(mapper, flash, "output_hc", "hyper_connection_mixer", false);
  for (std::size_t layer = 0; layer < model.layers; ++layer) {
    mapper.enter_layer(layer);
    add_stream_layer(mapper, flash, flash.hybrid.is_attention(layer));
    ratios.push_back(flash.hybrid.is_attention(layer) ? ratio : 0);
  }
  if (flash.ngrams) {
    add_ngram_layer(mapper, flash, *flash.ngrams);
  }
  if (add_stream_head(mapper, flash)) {
    ratios.push_back(ratio);
  }
  model.metadata.set_integers(model.architecture + ".attention.compress_ratios", std::move(ratios));
  leave_out_vision(mapper);
}

}  // namespace

void read_qwen4exp(ConfigReader& reader) {
  const JsonValue& text = reader.text;
  reader.attention_type = "qwen_sparse_attention";
  FlashNext flash;
  flash.hybrid = read_hybrid(reader, true);
  // GGUF has no key for either.
  if (text["output_gate_type"].text("silu") != "sigmoid") {
    text["output_gate_type"].refuse("a delta net gate other than sigmoid");
  }
  if (!text["norm_topk_prob"].boolean(true)) {
    text["norm_topk_prob"].refuse("experts whose weights do not add up to one");
  }
  flash.streams =
      reader.record("hyper_connection.count", size_within(text["hc_count"], 2, kMostStreams, 4));
  flash.low_rank = reader.record("hyper_connection.low_rank", size_at(text["hc_lowrank"], 320));
  read_indexer(reader, flash);
  flash.ngrams = read_ngram_table(reader);
  reader.model.map_tensors = [flash](TensorMapper& mapper) { map_flash_next(mapper, flash); };
}

}  // namespace cairn
