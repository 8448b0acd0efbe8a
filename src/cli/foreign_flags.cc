#include "cli/foreign_flags.h"

#include <spdlog/spdlog.h>

#include <initializer_list>

#include "base/ascii.h"

namespace cairn {
namespace {

enum class Takes { kNothing, kValue };

struct Lacking {
  const char* names;
  const char* variable;
  Takes takes;
  const char* feature;
  const char* harmless = "";  // A value that asks for nothing.
};

void accept(Flags& flags, Takes takes, std::initializer_list<const char*> all_names) {
  for (const char* names : all_names) {
    const auto ignore = [](const std::string& /*value*/) {};
    if (takes == Takes::kValue) {
      flags.add({names, ""}, "VALUE", ignore);
    } else {
      flags.add_switch({names, ""}, ignore);
    }
  }
}

void refuse(Flags& flags, std::initializer_list<Lacking> entries) {
  for (const Lacking& entry : entries) {
    const auto check = [entry](const std::string& value) {
      const bool is_switch = entry.takes == Takes::kNothing;
      if (is_switch ? parse_bool(value) : lower_case(value) != entry.harmless) {
        fail(ErrorCode::kUnsupported, "Cairn does not support {}; remove this setting",
             entry.feature);
      }
    };
    if (entry.takes == Takes::kValue) {
      flags.add({entry.names, "", entry.variable}, "VALUE", check);
    } else {
      flags.add_switch({entry.names, "", entry.variable}, check);
    }
  }
}

}  // namespace

void add_foreign_model_flags(Flags& flags) {
  using enum Takes;
  accept(
      flags, kNothing,
      {"-fa,--flash-attn", "-kvu,--kv-unified,-no-kvu,--no-kv-unified", "--mmap,--no-mmap",
       "-dio,--direct-io,-ndio,--no-direct-io", "--repack,-nr,--no-repack", "--no-host",
       "-cb,--cont-batching", "--warmup,--no-warmup", "--swa-full", "--op-offload,--no-op-offload",
       "--no-mmproj,--no-mmproj-auto,--no-mmproj-offload", "--perf,--no-perf", "--no-context-shift",
       "--log-prefix,--log-timestamps", "--log-colors"});
  accept(flags, kValue,
         {"-tb,--threads-batch", "--poll,--poll-batch", "-dt,--defrag-thold", "--keep"});
  refuse(
      flags,
      {{"-mm,--mmproj,-mmu,--mmproj-url", "LLAMA_ARG_MMPROJ,LLAMA_ARG_MMPROJ_URL", kValue,
        "images or audio"},
       {"--lora,--lora-scaled", "", kValue, "LoRA adapters"},
       {"--control-vector,--control-vector-scaled", "", kValue, "control vectors"},
       {"--context-shift", "LLAMA_ARG_CONTEXT_SHIFT", kNothing, "shifting the context"},
       {"-ot,--override-tensor", "LLAMA_ARG_OVERRIDE_TENSOR", kValue, "placing single tensors"},
       {"--override-kv", "", kValue, "overriding a model's metadata"},
       {"--rpc", "LLAMA_ARG_RPC", kValue, "remote back ends"},
       {"--numa", "LLAMA_ARG_NUMA", kValue, "NUMA placement other than through numactl", "numactl"},
       {"-mu,--model-url,-dr,--docker-repo", "LLAMA_ARG_MODEL_URL,LLAMA_ARG_DOCKER_REPO", kValue,
        "downloads other than through -hf"},
       {"--yarn-ext-factor", "LLAMA_ARG_YARN_EXT_FACTOR", kValue, "tuning YaRN", "-1"},
       {"--yarn-attn-factor", "LLAMA_ARG_YARN_ATTN_FACTOR", kValue, "tuning YaRN", "-1"},
       {"--yarn-beta-slow", "LLAMA_ARG_YARN_BETA_SLOW", kValue, "tuning YaRN", "-1"},
       {"--yarn-beta-fast", "LLAMA_ARG_YARN_BETA_FAST", kValue, "tuning YaRN", "-1"}});
  // add_draft_flags replaces these.
  constexpr const char* kDrafts = "speculative decoding in this command";
  refuse(flags, {{"--spec-type", "", kValue, kDrafts, "none"},
                 {"-md,--spec-draft-model,--model-draft", "", kValue, kDrafts},
                 {"-hfd,--spec-draft-hf,--hf-repo-draft", "", kValue, kDrafts},
                 {"--spec-draft-n-max", "", kValue, kDrafts, "0"},
                 {"--draft-max,--draft", "", kValue, kDrafts, "0"}});
}

void add_foreign_draft_flags(Flags& flags) {
  using enum Takes;
  // A drafter shares the target's threads, device and context.
  accept(flags, kNothing,
         {"-cmoed,--spec-draft-cpu-moe,--cpu-moe-draft",
          "--spec-draft-backend-sampling,--no-spec-draft-backend-sampling"});
  accept(flags, kValue,
         {"-td,--spec-draft-threads,--threads-draft",
          "-tbd,--spec-draft-threads-batch,--threads-batch-draft",
          "--spec-draft-poll,--poll-draft,--spec-draft-poll-batch,--poll-batch-draft",
          "-cd,--spec-draft-ctx-size,--ctx-size-draft", "--spec-draft-p-split,--draft-p-split",
          "-ncmoed,--spec-draft-n-cpu-moe,--spec-draft-ncmoe,--n-cpu-moe-draft"});
  refuse(flags,
         {{"-lcs,--lookup-cache-static,-lcd,--lookup-cache-dynamic", "", kValue,
           "files of n-gram counts"},
          {"--spec-ngram-size-n,--spec-ngram-size-m,--spec-ngram-min-hits", "", kValue,
           "one flag for all n-gram modes; each has its own, as --spec-ngram-map-k-size-n"},
          {"--spec-draft-replace,--spec-replace", "", kValue, "translating between vocabularies"},
          {"-otd,--spec-draft-override-tensor,--override-tensor-draft", "", kValue,
           "placing single tensors"},
          {"-Cd,--spec-draft-cpu-mask,--cpu-mask-draft,-Crd,--spec-draft-cpu-range,"
           "--cpu-range-draft,--spec-draft-cpu-strict,--cpu-strict-draft,--spec-draft-prio,"
           "--prio-draft",
           "", kValue, "separate threads for a drafter"},
          {"--spec-draft-temp", "", kValue, "sampled drafts", "0"},
          {"--spec-draft-top-k,--draft-topk", "", kValue, "trees of drafts", "1"},
          {"--spec-branch-budget", "", kValue, "trees of drafts", "0"}});
}

void add_foreign_generation_flags(Flags& flags) {
  using enum Takes;
  accept(flags, kNothing, {"--jinja", "-bs,--backend-sampling"});
  refuse(flags, {{"--no-jinja", "", kNothing, "chat templates other than Jinja"}});
}

void add_foreign_server_flags(Flags& flags) {
  using enum Takes;
  accept(flags, kNothing, {"--no-cors-credentials"});
  // llama-server runs them for its own web page. They change no answer, but are worth a word.
  flags.add({"--tools", "", "LLAMA_ARG_TOOLS"}, "NAMES", [](const std::string& /*value*/) {
    spdlog::warn("--tools: Cairn runs no tools itself; a request's own tools do not need the flag");
  });
  accept(flags, kValue,
         {"--threads-http", "--cache-reuse", "-sps,--slot-prompt-similarity",
          "-ctxcp,--ctx-checkpoints,--swa-checkpoints"});
  refuse(flags,
         {{"--embedding,--embeddings", "LLAMA_ARG_EMBEDDINGS", kNothing, "embeddings"},
          {"--rerank,--reranking", "LLAMA_ARG_RERANKING", kNothing, "reranking"},
          {"--props", "LLAMA_ARG_ENDPOINT_PROPS", kNothing, "changing /props"},
          {"--path", "LLAMA_ARG_STATIC_PATH", kValue, "serving files"},
          {"--api-prefix", "LLAMA_ARG_API_PREFIX", kValue, "a prefix for its routes"},
          {"--ssl-key-file,--ssl-cert-file", "LLAMA_ARG_SSL_KEY_FILE,LLAMA_ARG_SSL_CERT_FILE",
           kValue, "TLS other than through a reverse proxy"}});
}

}  // namespace cairn
