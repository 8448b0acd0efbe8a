#include "oracle/libllama.h"

#include <llama-cpp.h>

#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

// The BLAS back end would take large products and do them in F32, hiding how libllama rounds
// activations.
void keep_only_the_cpu_backend() {
  llama_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  for (std::size_t index = ggml_backend_reg_count(); index-- > 0;) {
    ggml_backend_reg_t backend = ggml_backend_reg_get(index);
    if (std::string_view(ggml_backend_reg_name(backend)) != "CPU") {
      ggml_backend_unload(backend);
    }
  }
}

llama_model_ptr load(const std::filesystem::path& path, bool vocabulary_only) {
  keep_only_the_cpu_backend();
  llama_model_params settings = llama_model_default_params();
  settings.n_gpu_layers = 0;
  settings.vocab_only = vocabulary_only;
  llama_model_ptr model(llama_model_load_from_file(path.c_str(), settings));
  if (!model) {
    fail(ErrorCode::kBadModel, "libllama cannot load {}", path.string());
  }
  return model;
}

}  // namespace

LogitRows libllama_logits(const std::filesystem::path& model, std::span<const Token> tokens) {
  const llama_model_ptr loaded = load(model, false);
  const auto count = static_cast<std::int32_t>(tokens.size());
  llama_context_params settings = llama_context_default_params();
  settings.n_ctx = settings.n_batch = settings.n_ubatch = static_cast<std::uint32_t>(count);
  settings.n_threads = settings.n_threads_batch = 1;
  // Its flash attention sums values in F16.
  settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  const llama_context_ptr context(llama_init_from_model(loaded.get(), settings));

  std::vector<Token> input(tokens.begin(), tokens.end());
  std::vector<std::int8_t> wanted(tokens.size(), 1);
  llama_batch batch = llama_batch_get_one(input.data(), count);
  batch.logits = wanted.data();
  if (!context || llama_decode(context.get(), batch) != 0) {
    fail(ErrorCode::kBadModel, "libllama cannot run {}", model.string());
  }
  const int vocabulary_size = llama_vocab_n_tokens(llama_model_get_vocab(loaded.get()));
  LogitRows rows;
  for (std::int32_t row = 0; row < count; ++row) {
    const float* logits = llama_get_logits_ith(context.get(), row);
    rows.emplace_back(logits, logits + vocabulary_size);
  }
  return rows;
}

std::vector<Token> libllama_tokens(const std::filesystem::path& model, std::string_view text) {
  const llama_model_ptr loaded = load(model, true);
  std::vector<Token> tokens(text.size() + 2);
  const std::int32_t count = llama_tokenize(llama_model_get_vocab(loaded.get()), text.data(),
                                            static_cast<std::int32_t>(text.size()), tokens.data(),
                                            static_cast<std::int32_t>(tokens.size()), true, false);
  tokens.resize(static_cast<std::size_t>(std::max(count, 0)));
  return tokens;
}

Distances distances_from_f32(const std::filesystem::path& model, std::span<const Token> tokens,
                             const CpuOptions& options) {
  const TemporaryFolder folder;
  const std::filesystem::path decoded = folder.path() / "decoded.gguf";
  write_dequantised_copy(model, decoded);
  const LogitRows truth = libllama_logits(decoded, tokens);
  return {mean_divergence(truth, cairn_logits(model, tokens, options)),
          mean_divergence(truth, libllama_logits(model, tokens))};
}

}  // namespace cairn
