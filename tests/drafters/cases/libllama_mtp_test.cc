// Qwen3.5's MTP head against libllama's.

#include <gtest/gtest.h>
#include <llama-cpp.h>

#include <cmath>
#include <cstdint>
#include <numeric>

#include "base/error.h"
#include "drafters/cases/generated_pair.h"
#include "oracle/logits.h"

// libllama exports these without a header.
void llama_set_embeddings_pre_norm(llama_context* context, bool enabled, bool masked);
float* llama_get_embeddings_pre_norm_ith(llama_context* context, std::int32_t row);

namespace cairn {
namespace {

// This libllama hands states on before their final norm. Later ones do so after it, as the head
// was trained, so the norms are applied here.
class LibllamaMtp {
 public:
  explicit LibllamaMtp(const ModelFile& file) : file_(&file) {
    llama_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
    llama_model_params settings = llama_model_default_params();
    settings.n_gpu_layers = 0;
    model_.reset(llama_model_load_from_file(file.path().c_str(), settings));
    ensure(model_ != nullptr, "libllama loads the model");
  }

  // The logits that choose each of `drafts`.
  LogitRows logits(std::vector<Token> tokens, std::span<const Token> drafts) const {
    const llama_context_ptr trunk = make_context(LLAMA_CONTEXT_TYPE_DEFAULT);
    const llama_context_ptr head = make_context(LLAMA_CONTEXT_TYPE_MTP);
    decode(*trunk, tokens, nullptr, 0);
    std::vector<float> states(static_cast<std::size_t>(llama_model_n_embd(model_.get())));
    for (std::size_t row = 0; row + 1 < tokens.size(); ++row) {
      append_normed(*trunk, row, "output_norm.weight", states);
    }
    LogitRows rows;
    std::size_t position = 0;
    for (const Token draft : drafts) {
      decode(*head, tokens, states.data(), position);
      const float* last = llama_get_logits_ith(head.get(), -1);
      rows.emplace_back(last, last + llama_vocab_n_tokens(llama_model_get_vocab(model_.get())));
      states.clear();
      append_normed(*head, tokens.size() - 1, "blk.4.nextn.shared_head_norm.weight", states);
      position += tokens.size();
      tokens = {draft};
    }
    return rows;
  }

 private:
  llama_context_ptr make_context(llama_context_type type) const {
    llama_context_params settings = llama_context_default_params();
    settings.ctx_type = type;
    settings.n_ctx = settings.n_batch = settings.n_ubatch = 256;
    settings.n_threads = settings.n_threads_batch = 1;
    settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    llama_context_ptr context(llama_init_from_model(model_.get(), settings));
    ensure(context != nullptr, "libllama makes the context");
    llama_set_embeddings_pre_norm(context.get(), true, type == LLAMA_CONTEXT_TYPE_MTP);
    return context;
  }

  static void decode(llama_context& context, std::vector<Token>& tokens, float* states,
                     std::size_t position) {
    std::vector<llama_pos> positions(tokens.size());
    std::iota(positions.begin(), positions.end(), position);
    std::vector<std::int8_t> wanted(tokens.size(), 1);
    llama_batch batch =
        llama_batch_get_one(tokens.data(), static_cast<std::int32_t>(tokens.size()));
    batch.embd = states;
    batch.pos = positions.data();
    batch.logits = wanted.data();
    ensure(llama_decode(&context, batch) == 0, "libllama runs the batch");
  }

  void append_normed(llama_context& context, std::size_t row, const char* norm,
                     std::vector<float>& states) const {
    const std::vector<float> weights = decode_tensor(*file_->find_tensor(norm));
    const float* state =
        llama_get_embeddings_pre_norm_ith(&context, static_cast<std::int32_t>(row));
    const float squares = std::inner_product(state, state + weights.size(), state, 0.0F);
    const float size = std::sqrt(squares / static_cast<float>(weights.size()) + 1e-6F);
    for (std::size_t channel = 0; channel < weights.size(); ++channel) {
      states.push_back(state[channel] / size * weights[channel]);
    }
  }

  const ModelFile* file_;
  llama_model_ptr model_;
};

class MtpTest : public testing::TestWithParam<std::string> {};

TEST_P(MtpTest, AHeadAndItsSidecarHaveTheLogitsOfLibllama) {
  constexpr std::size_t kDepth = 5;
  const TemporaryFolder folder;
  const ModelFile target(write_target(GetParam(), folder / "target"));
  const DraftingModel own(generated_drafter("mtp", target).write(folder / "whole"));
  const DraftingModel apart(target.path(),
                            generated_drafter("mtp-sidecar", target).write(folder / "sidecar"));
  const LibllamaMtp peer(own.file);
  for (const std::size_t length : {2, 126, 150}) {
    const std::vector<Token> tokens = random_tokens(length, 256);
    const DraftTrace trace = own.draft(tokens, kDepth);
    ASSERT_EQ(trace.logits.size(), kDepth);
    EXPECT_LT(mean_divergence(peer.logits(tokens, trace.tokens), trace.logits), 1e-4) << length;
    EXPECT_EQ(apart.draft(tokens, kDepth).logits, trace.logits);
  }
}

INSTANTIATE_TEST_SUITE_P(DenseAndExperts, MtpTest, testing::Values("qwen35", "qwen35moe"));

}  // namespace
}  // namespace cairn
