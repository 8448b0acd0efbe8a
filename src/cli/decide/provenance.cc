#include "cli/decide/provenance.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "cli/cache_summary.h"
#include "cpu/cpu_memory.h"

namespace cairn {
namespace {

constexpr std::size_t kRunDigits = 16;

// The type that holds most of the weights' bytes.
const char* main_weight_type(const ModelFile& file) {
  std::map<ggml_type, std::size_t> bytes;
  for (const Tensor& tensor : file.tensors()) {
    bytes[tensor.type] += tensor.bytes.size();
  }
  const auto most = std::ranges::max_element(bytes, {}, [](auto& entry) { return entry.second; });
  return ggml_type_name(most->first);
}

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

// Stored runs carry a digest of this text, so a setting added later must add nothing by default.
std::string settings_text(const DecideOptions& options, const CacheSettings& cache) {
  std::string text;
  for (const LayerTypes& types : cache.layers) {
    text += fmt::format("{}/{} ", describe(types.keys).name, describe(types.values).name);
  }
  text += fmt::format("tail {} {} sink {} published {} ", cache.tail_tokens,
                      cache.tail_type ? describe(*cache.tail_type).name : "default", cache.sink,
                      cache.encoder == KvarnEncoder::kPublished);
  if (cache.window_types) {
    text += fmt::format("window {}/{} ", describe(cache.window_types->keys).name,
                        describe(cache.window_types->values).name);
  }
  if (cache.window_tail_tokens) {
    text += fmt::format("window tail {} ", *cache.window_tail_tokens);
  }
  const RopeOverrides& rope = options.model.rope;
  text += fmt::format("rope {} {} {} {} ", rope.scaling ? static_cast<int>(*rope.scaling) : -1,
                      rope.base.value_or(0), rope.factor.value_or(0),
                      rope.original_context.value_or(0));
  return text + fmt::format("orders {} temperature {} full {}", options.decision.orders,
                            options.decision.calibration ? options.decision.temperature() : 0,
                            options.full_vocabulary);
}

}  // namespace

std::string model_sha256(const ModelFile& file) {
  Digest digest(Digest::Algorithm::kSha256);
  std::string block;
  for (const auto& part : file.parts()) {
    for (std::span<const std::byte> left = part->bytes(); !left.empty();) {
      block.resize(std::min(left.size(), kMiB));
      part->copy(left.first(block.size()), std::as_writable_bytes(std::span(block)).data());
      digest.add(block);
      left = left.subspan(block.size());
    }
  }
  return digest.finish();
}

Json describe_model(const DecideOptions& options, const ModelFile& file, const std::string& digest,
                    const LoadedBackend& loaded, std::size_t most_tokens) {
  const Backend& backend = *loaded.backend;
  const auto& [plan, offload] = loaded.plan;
  const Program& program = backend.program();
  const Json gguf = {
      {"file", file.path().filename().string()}, {"bytes", file.size_bytes()}, {"sha256", digest}};
  return {{"source", options.source.empty() ? file.path().string() : options.source},
          {"revision", text_or_null(options.revision)},
          {"backend", "cairn"},
          {"cairn_version", CAIRN_VERSION},
          {"dtype", main_weight_type(file)},
          {"gguf", gguf},
          {"vocab_size", program.vocabulary_size},
          {"device", backend.description()},
          {"threads", thread_count(options.model.cpu)},
          {"n_layers", program.layers},
          {"n_gpu_layers", offload.layers()},
          {"gpu_offload_supported", !offload.on_cpu()},
          {"cache_type", name_types(plan.cache)},
          {"n_seq_max", plan.parallel},
          {"max_prompt_tokens", most_tokens},
          {"context_tokens", plan.context},
          {"decode_chunk", plan.step_rows}};
}

RunIdentity identify_run(const DecideOptions& options, const DecideInput& input,
                         const std::string& model_digest, const CacheSettings& cache) {
  return {
      .input = input.digest().substr(0, kRunDigits),
      .model = model_digest.substr(0, kRunDigits),
      .prompt =
          sha256(options.decision.prompt.version() + options.chat_template).substr(0, kRunDigits),
      .settings = sha256(settings_text(options, cache)).substr(0, kRunDigits)};
}

}  // namespace cairn
