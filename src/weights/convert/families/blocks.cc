#include "weights/convert/families/blocks.h"

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cairn {
namespace {

void add_linear(TensorMapper& mapper, const std::string& target, const std::string& source,
                const TensorMapper::Shape& shape, bool has_bias,
                const Transposition& outputs = {}) {
  mapper.add_matrix(target, source, shape[0], shape[1]).rows = outputs;
  if (has_bias) {
    mapper.add(target + ".bias", source + ".bias", {shape[0]}).columns = outputs;
  }
}

SourceRows take_expert(TensorMapper& mapper, const std::string& module, std::size_t expert,
                       std::string_view matrix) {
  const ModelConfig& model = mapper.model();
  const bool is_down = matrix == "down";
  const std::size_t rows = is_down ? model.width : model.expert_width;
  const std::size_t columns = is_down ? model.expert_width : model.width;
  std::string fused = module + (is_down ? ".down_proj" : ".gate_up_proj");
  fused += mapper.has(fused) ? "" : ".weight";
  if (!mapper.has(fused)) {
    return mapper.take(fmt::format("{}.{}.{}_proj.weight", module, expert, matrix),
                       {rows, columns});
  }
  const std::size_t expert_rows = is_down ? rows : 2 * rows;
  SourceRows source = mapper.take(fused, {model.experts, expert_rows, columns});
  source.first = expert * expert_rows + (matrix == "up" ? rows : 0);
  return source;
}

// The checkpoint holds each token's distance from its id in the target.
ComputedTensor target_ids(const StoredTensor& offsets, std::size_t drafted_tokens,
                          std::size_t vocabulary_size) {
  const std::size_t width = offsets.dtype == "I32" ? sizeof(std::int32_t) : sizeof(std::int64_t);
  if ((offsets.dtype != "I64" && offsets.dtype != "I32") ||
      offsets.bytes.size() != drafted_tokens * width) {
    fail(ErrorCode::kBadModel,
         "the tensor d2t in {} should hold {} integers, as config.json says; download both from "
         "one source",
         offsets.file->path().string(), drafted_tokens);
  }
  std::vector<std::uint64_t> ids;
  for (std::size_t token = 0; token < drafted_tokens; ++token) {
    std::uint64_t offset = 0;
    std::memcpy(&offset, &offsets.bytes[token * width], width);
    // Both sums wrap, which makes them right for a negative distance.
    ids.push_back(width == sizeof offset ? offset + token
                                         : static_cast<std::uint32_t>(offset + token));
    if (ids.back() >= vocabulary_size) {
      fail(ErrorCode::kBadModel,
           "the tensor d2t in {} maps the token {} outside the vocabulary of {}; download it again",
           offsets.file->path().string(), token, vocabulary_size);
    }
  }
  const auto bytes = std::as_bytes(std::span(ids));
  return {{"d2t", GGML_TYPE_I64, {drafted_tokens, 1, 1, 1}}, {bytes.begin(), bytes.end()}};
}

}  // namespace

void add_attention(TensorMapper& mapper, const AttentionForm& form) {
  const ModelConfig& model = mapper.model();
  const std::size_t queries = model.heads * model.head_size;
  const std::size_t keys = model.kv_heads * model.head_size;
  const std::size_t inputs = form.inputs * model.width;
  const Transposition pairs =
      form.rotates_neighbours ? Transposition{2, model.head_size / 2} : Transposition{};
  add_linear(mapper, "attn_q", "self_attn.q_proj", {form.gated ? 2 * queries : queries, inputs},
             form.qkv_biases, pairs);
  add_linear(mapper, "attn_k", "self_attn.k_proj", {keys, inputs}, form.qkv_biases, pairs);
  add_linear(mapper, "attn_v", "self_attn.v_proj", {keys, inputs}, form.qkv_biases);
  add_linear(mapper, "attn_output", "self_attn.o_proj", {model.width, queries}, form.output_bias);
  if (form.head_norms) {
    mapper.add_norm("attn_q_norm", "self_attn.q_norm", model.head_size);
    mapper.add_norm("attn_k_norm", "self_attn.k_norm", model.head_size);
  }
}

void add_feed_forward(TensorMapper& mapper, std::size_t width, const std::string& suffix,
                      const std::string& module) {
  mapper.add_matrix("ffn_gate" + suffix, module + ".gate_proj", width, mapper.model().width);
  mapper.add_matrix("ffn_up" + suffix, module + ".up_proj", width, mapper.model().width);
  mapper.add_matrix("ffn_down" + suffix, module + ".down_proj", mapper.model().width, width);
}

void add_experts(TensorMapper& mapper, const std::string& module, GateAndUp layout) {
  const ModelConfig& model = mapper.model();
  const auto add = [&](std::string_view name, std::initializer_list<std::string_view> matrices,
                       std::size_t rows, std::size_t columns) {
    std::vector<SourceRows> sources;
    for (std::size_t expert = 0; expert < model.experts; ++expert) {
      for (const std::string_view matrix : matrices) {
        sources.push_back(take_expert(mapper, module, expert, matrix));
      }
    }
    mapper.add_joined(fmt::format("ffn_{}_exps.weight", name), {model.experts, rows, columns},
                      std::move(sources));
  };
  if (layout == GateAndUp::kJoined) {
    add("gate_up", {"gate", "up"}, 2 * model.expert_width, model.width);
  } else {
    add("gate", {"gate"}, model.expert_width, model.width);
    add("up", {"up"}, model.expert_width, model.width);
  }
  add("down", {"down"}, model.width, model.expert_width);
}

void add_plain_layer(TensorMapper& mapper, const AttentionForm& form) {
  const ModelConfig& model = mapper.model();
  mapper.add_norm("attn_norm", "input_layernorm", model.width);
  add_attention(mapper, form);
  mapper.add_norm("ffn_norm", "post_attention_layernorm", model.width);
  if (model.experts == 0) {
    add_feed_forward(mapper, model.ffn_width);
  } else {
    mapper.add_matrix("ffn_gate_inp", "mlp.gate", model.experts, model.width);
    add_experts(mapper, "mlp.experts", GateAndUp::kApart);
  }
}

void add_gemma_norms(TensorMapper& mapper) {
  const std::size_t width = mapper.model().width;
  mapper.add_norm("attn_norm", "input_layernorm", width);
  mapper.add_norm("post_attention_norm", "post_attention_layernorm", width);
  mapper.add_norm("ffn_norm", "pre_feedforward_layernorm", width);
  mapper.add_norm("post_ffw_norm", "post_feedforward_layernorm", width);
}

void add_drafter_ends(TensorMapper& mapper, std::size_t drafted_tokens) {
  const ModelConfig& model = mapper.model();
  mapper.enter("", mapper.root());
  mapper.add_norm("output_norm", "norm", model.width);
  if (mapper.has("embed_tokens.weight")) {
    mapper.add_matrix("token_embd", "embed_tokens", model.vocabulary_size, model.width);
  }
  mapper.enter("", "");
  const bool is_reduced = drafted_tokens != model.vocabulary_size;
  if (is_reduced || mapper.has("lm_head.weight")) {
    mapper.add_matrix("output", "lm_head", drafted_tokens, model.width);
  }
  if (is_reduced) {
    const StoredTensor* offsets = mapper.find("d2t");
    if (offsets == nullptr) {
      mapper.take("d2t", {});  // Throws, naming it.
    } else {
      mapper.add_computed(target_ids(*offsets, drafted_tokens, model.vocabulary_size));
    }
  }
  // The last are copies of the target's tensors, which only training reads.
  for (const char* start : {"d2t", "t2d", "verifier_"}) {
    mapper.leave_out(start);
  }
  mapper.enter("", mapper.root());
}

}  // namespace cairn
