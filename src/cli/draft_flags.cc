#include "cli/draft_flags.h"

#include <spdlog/spdlog.h>

#include <string>

#include "base/ascii.h"
#include "cli/cache_flags.h"
#include "cli/foreign_flags.h"
#include "draft/ngram/ngram_index.h"

namespace cairn {
namespace {

constexpr std::size_t kLongestNgram = 1024;

bool parse_controller(const std::string& value) {
  const std::string name = lower_case(value);
  if (name != "profit" && name != "off") {
    fail(ErrorCode::kInvalidArgument, "expected profit or off, got '{}'", value);
  }
  return name == "profit";
}

void add_type_flags(Flags& flags, DraftSettings& settings) {
  flags.replace({"--spec-type",
                 "none, or a list of ngram-simple, ngram-map-k, ngram-map-k4v, ngram-mod, "
                 "ngram-cache and one of draft-simple, draft-mtp, draft-eagle3, draft-dflash, "
                 "draft-dspark (default: ngram-map-k, and draft-mtp if the model has a head)",
                 "LLAMA_ARG_SPEC_TYPE"},
                "TYPES", [&](const std::string& list) {
                  SpecTypes types = parse_spec_types(list);
                  if (settings.types && !types.empty()) {
                    types.merge(*settings.types);  // Its uses add up, as in llama.cpp.
                  }
                  settings.types = types;
                });
  flags.add_switch({"--spec-default", ""}, [&](const std::string& value) {
    if (parse_bool(value)) {
      settings.types = settings.types.value_or(SpecTypes());
      settings.types->insert(SpecType::kNgramMod);
    }
  });
}

void add_draft_model_flags(Flags& flags, DraftSettings& settings) {
  flags.replace({"-md,--spec-draft-model,--model-draft",
                 "A drafter's GGUF file or folder; its type is read from it",
                 "LLAMA_ARG_SPEC_DRAFT_MODEL,LLAMA_ARG_MODEL_DRAFT"},
                "PATH", [&](const std::string& path) { settings.source.path = path; });
  flags.replace({"-hfd,-hfrd,--spec-draft-hf,--hf-repo-draft", "The same, from Hugging Face",
                 "LLAMA_ARG_SPEC_DRAFT_HF_REPO,LLAMA_ARG_HFD_REPO"},
                "OWNER/NAME[:QUANT]",
                [&](const std::string& repo) { settings.source.repo = repo; });
  flags.exclude("--spec-draft-model", {"--spec-draft-hf"});
  flags.replace(with_variable("--spec-draft-n-max",
                              "The longest draft of a model, or of n-grams when no model drafts "
                              "(default: 3, or a whole block)"),
                "N", [&](const std::string& value) {
                  settings.most_tokens = parse_number<std::size_t>(value, 0, kLongestNgram);
                });
  flags.add(with_variable("--spec-draft-n-min", "A shorter draft is discarded (default: 0)"), "N",
            settings.least_tokens, 0, kMostDraftTokens);
  flags.add({"--spec-draft-p-min,--draft-p-min",
             "A model's draft ends before a less likely token (default: 0)",
             "LLAMA_ARG_SPEC_DRAFT_P_MIN"},
            "P", settings.least_probability, 0, 1);
  LayerTypes& types = settings.cache_types;
  flags.add({"-ctkd,--spec-draft-type-k,--cache-type-k-draft",
             "The type of a draft model's cached keys (default: f16)",
             "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K"},
            "TYPE", [&](const std::string& value) { types.keys = parse_type_or_alias(value); });
  flags.add({"-ctvd,--spec-draft-type-v,--cache-type-v-draft", "The same for its values",
             "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V"},
            "TYPE", [&](const std::string& value) { types.values = parse_type_or_alias(value); });
}

void add_copy_flags(Flags& flags, const std::string& mode, NgramCopyOptions& options) {
  const std::string stem = "--spec-ngram-" + mode;
  flags.add(with_variable(stem + "-size-n", "Tokens that must match (default: 12)"), "N",
            options.key, 1, kLongestNgram);
  flags.add(with_variable(stem + "-size-m", "The most tokens to copy (default: 48)"), "N",
            options.most_tokens, 1, kLongestNgram);
  flags.add(with_variable(stem + "-min-hits", "How often they must have occurred (default: 1)"),
            "N", options.least_hits, 1, NgramIndex::kMostPlaces);
}

void add_ngram_flags(Flags& flags, DraftSettings& settings) {
  add_copy_flags(flags, "simple", settings.ngram_simple);
  add_copy_flags(flags, "map-k", settings.ngram_map_k);
  flags.add(
      with_variable("--spec-ngram-map-k-min-n",
                    "A shorter match to fall back on (default: 4 when it drafts alone by default, "
                    "else none)"),
      "N", settings.ngram_map_k.short_key, 1, kLongestNgram);
  add_copy_flags(flags, "map-k4v", settings.ngram_map_k4v);
  NgramModOptions& mod = settings.ngram_mod;
  flags.add(with_variable("--spec-ngram-mod-n-match", "Tokens that must match (default: 24)"), "N",
            mod.key, 1, kLongestNgram);
  flags.add(
      with_variable("--spec-ngram-mod-n-min", "Tokens that it must know to follow (default: 48)"),
      "N", mod.least_tokens, 0, kLongestNgram);
  flags.add(with_variable("--spec-ngram-mod-n-max", "The most tokens to draft (default: 64)"), "N",
            mod.most_tokens, 0, kLongestNgram);
}

void add_profit_flags(Flags& flags, ProfitOptions& profit) {
  flags.add(with_variable("--spec-dm-controller",
                          "profit picks the depth by measured speed; off always drafts the most "
                          "(default: profit)"),
            "MODE", [&](const std::string& value) { profit.enabled = parse_controller(value); });
  flags.add(
      with_variable("--spec-dm-profit-min", "The least gain worth drafting for (default: 0.05)"),
      "X", profit.least_profit, 0, 0.5);
  flags.add(with_variable("--spec-dm-profit-raise-margin",
                          "The gain needed to go deeper (default: 0.05)"),
            "X", profit.raise_margin, 0, 1);
  flags.add(
      with_variable("--spec-dm-profit-lower-margin", "The same to go shallower (default: 0.05)"),
      "X", profit.lower_margin, 0, 1);
  flags.add(
      with_variable("--spec-dm-profit-ewma-alpha", "The newest step's weight (default: 0.15)"), "X",
      profit.smoothing, 0.01, 1);
  flags.add(
      with_variable("--spec-dm-profit-min-samples", "Steps that make a measurement (default: 3)"),
      "N", profit.least_samples, 1, 64);
  flags.add(
      with_variable("--spec-dm-profit-warmup", "Plain steps at the start (default: 0, as many)"),
      "N", profit.warmup, 0, 64);
  flags.add(
      with_variable("--spec-dm-profit-baseline-interval",
                    "Time plain steps again after N with drafts; 0 for never (default: 1024)"),
      "N", profit.baseline_interval, 0, 4096);
}

void check_types(const DraftSettings& settings) {
  const SpecTypes types = settings.types.value_or(SpecTypes());
  const std::optional<SpecType> model = model_type_among(types);
  if (model && *model != *types.rbegin()) {
    fail(ErrorCode::kInvalidArgument, "--spec-type: {} and {} both draft with a model; choose one",
         spec_type_name(*model), spec_type_name(*types.rbegin()));
  }
  if (model && model != SpecType::kMtp && !settings.has_model()) {
    fail(ErrorCode::kInvalidArgument, "--spec-type {} needs a draft model; add -md FILE",
         spec_type_name(*model));
  }
  if (settings.is_off() && settings.has_model()) {
    spdlog::warn("speculation is turned off, so the draft model is not loaded");
  }
}

}  // namespace

void add_draft_flags(Flags& flags, DraftSettings& settings, ModelOptions& model) {
  settings.types.reset();
  flags.group("Speculation");
  add_type_flags(flags, settings);
  add_draft_model_flags(flags, settings);
  add_ngram_flags(flags, settings);
  add_profit_flags(flags, settings.profit);
  add_foreign_draft_flags(flags);
  flags.replace({"--draft-max,--draft,--draft-n", "", "LLAMA_ARG_DRAFT_MAX"}, "N",
                [&](const std::string& value) {
                  if (value != "0") {
                    fail(ErrorCode::kInvalidArgument, "it is now called --spec-draft-n-max");
                  }
                  settings.most_tokens = 0;
                });
  flags.add({"--draft-min,--draft-n-min", "", "LLAMA_ARG_DRAFT_MIN"}, "N", [](const std::string&) {
    fail(ErrorCode::kInvalidArgument, "it is now called --spec-draft-n-min");
  });
  flags.after_parsing([&] {
    if (settings.most_tokens == 0U) {
      settings.types = SpecTypes();
    }
    check_types(settings);
    spread_kvarn(settings.cache_types, "-ctkd", "-ctvd");
    model.cache.draft_types = settings.cache_types;
    settings.source.token = model.source.token;
    settings.source.offline = model.source.offline;
  });
}

}  // namespace cairn
