#include "cli/speculation.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <utility>

#include "cli/memory_budget.h"
#include "cli/model_plan.h"
#include "cli/process_memory.h"
#include "draft/draft_vocabulary.h"
#include "draft/model_drafter.h"
#include "draft/ngram/context_drafters.h"
#include "draft/ngram/mod_drafter.h"
#include "draft/simple_drafter.h"
#include "engine/cache_fit.h"

namespace cairn {
namespace {

constexpr std::size_t kLeastRows = 8;
// Drafting may take this share of a context that no flag has set.
constexpr std::size_t kUnnoticedShare = 32;
constexpr std::size_t kDefaultShortKey = 4;
constexpr std::size_t kNgramCacheTokens = 8;
// A draft model gets room for so many tokens, even where the target needs all the memory.
constexpr std::size_t kLeastDraftContext = 2048;

constexpr std::array<std::pair<SpecType, DrafterKind>, 4> kAttached = {
    {{SpecType::kMtp, DrafterKind::kMtp},
     {SpecType::kEagle3, DrafterKind::kEagle3},
     {SpecType::kDflash, DrafterKind::kDflash},
     {SpecType::kDspark, DrafterKind::kDspark}}};

SpecType type_in(const ModelFile& file) {
  const std::optional<DrafterKind> kind = sidecar_kind(file);
  for (const auto& [type, its_kind] : kAttached) {
    if (kind == its_kind) {
      return type;
    }
  }
  return SpecType::kSimple;
}

std::pair<ContextMode, NgramCopyOptions> context_mode(SpecType type,
                                                      const DraftSettings& settings) {
  switch (type) {
    case SpecType::kNgramSimple:
      return {ContextMode::kSimple, settings.ngram_simple};
    case SpecType::kNgramMapK:
      return {ContextMode::kMapK, settings.ngram_map_k};
    case SpecType::kNgramMapK4v:
      return {ContextMode::kMapK4v, settings.ngram_map_k4v};
    default:
      return {ContextMode::kCache, {.most_tokens = kNgramCacheTokens}};
  }
}

void refuse_idle_kvarn(const DraftSettings& settings, const SpecTypes& types) {
  const CacheTypeInfo& cache = describe(settings.cache_types.keys);
  if (cache.family == CacheFamily::kKvarn && !types.empty() && !model_type_among(types)) {
    fail(ErrorCode::kInvalidArgument,
         "-ctkd {}: a KVarN draft cache needs a draft model, and {} has none; leave the flag out",
         cache.name, spec_type_name(*types.begin()));
  }
}

std::size_t scaled(std::size_t bytes, std::size_t part, std::size_t whole) {
  return static_cast<std::size_t>(static_cast<double>(bytes) * static_cast<double>(part) /
                                  static_cast<double>(whole));
}

}  // namespace

struct Speculation::Inputs {
  const ModelOptions& model;
  const DraftSettings& settings;
  const ModelFile& file;
  Offload offload;  // Without drafters.
  // What memory allows without drafters.
  CacheSettings cache = model.cache;
  bool shortens_step = false;
  bool streams_experts = false;
  std::optional<std::size_t> pinned_expert_bytes = {};
  std::size_t plain_context = 0;
  std::size_t plain_bytes = 0;  // Of the cache for that context.
};

Speculation::Speculation(const ModelOptions& model, const DraftSettings& settings,
                         const ModelFile& file)
    : program_(load_program(file, model.rope)) {
  if (settings.is_off()) {
    return;
  }
  Inputs inputs{model, settings, file,
                plan_devices(model, file, program_, plan_as_asked(model, program_)).offload};
  fit_plain(inputs);
  if (settings.are_named()) {
    take_named(inputs);
  } else {
    take_defaults(inputs);
  }
}

// Follows MemoryBudget::fit, which gives up the step and then the cache's types for a set context.
void Speculation::fit_plain(Inputs& inputs) const {
  const ModelOptions& model = inputs.model;
  EngineOptions placed = plan_as_asked(model, program_);
  MemoryBudget(model, inputs.file, program_, inputs.offload).place_experts(placed);
  inputs.streams_experts = placed.streams_experts;
  inputs.pinned_expert_bytes = placed.pinned_expert_bytes;
  const auto is_short = [&] {
    return model.fit && model.context > 0 && longest_context(inputs) < model.context;
  };
  inputs.shortens_step = is_short();
  for (const CacheSettings& choice : fit_ladder(program_.state)) {
    if (model.cache_given || !is_short()) {
      break;
    }
    inputs.cache = choice;
  }
  EngineOptions plan = plan_for(inputs);
  plan.context = inputs.plain_context = longest_context(inputs);
  inputs.plain_bytes = plan.context > 0 ? plan.bytes_needed(program_.state) : 0;
}

EngineOptions Speculation::plan_for(const Inputs& inputs) const {
  EngineOptions plan = plan_as_asked(inputs.model, program_, drafting_);
  plan.streams_experts = inputs.streams_experts;
  plan.pinned_expert_bytes = inputs.pinned_expert_bytes;
  const LayerTypes draft_types = plan.cache.draft_types;
  if (inputs.cache != inputs.model.cache) {
    plan.cache = inputs.cache;
    plan.cache.draft_types = draft_types;
  }
  if (inputs.shortens_step) {
    plan.step_rows = std::min(plan.step_rows, std::max(kLeastStepRows, plan.parallel));
  }
  return plan;
}

void Speculation::take_named(const Inputs& inputs) {
  SpecTypes types = inputs.settings.types.value_or(SpecTypes());
  if (inputs.settings.has_model()) {
    draft_file_ = std::make_unique<ModelFile>(resolve_model(inputs.settings.source));
    types.insert(model_type_among(types).value_or(type_in(*draft_file_)));
  }
  refuse_idle_kvarn(inputs.settings, types);
  build(inputs, types);
  drafting_.rows = kLeastRows;
  if (!fit_rows(inputs, longest_context(inputs))) {
    drafting_.rows = 2 * kLeastRows;
  }
}

void Speculation::take_defaults(const Inputs& inputs) {
  SpecTypes types;
  if (inputs.offload.on_cpu()) {
    types.insert(SpecType::kNgramMapK);
  }
  if (has_mtp_head(inputs.file)) {
    types.insert(SpecType::kMtp);
  }
  refuse_idle_kvarn(inputs.settings, types);
  while (!types.empty()) {
    std::string cause = "memory is short";
    try {
      build(inputs, types);
      if (fit_rows(inputs, context_beside_head(inputs))) {
        return;
      }
    } catch (const Error& error) {
      cause = error.what();
    }
    const auto dearest = std::prev(types.end());
    // Where not even the model fits, the fit's own warning or error says more.
    spdlog::log(inputs.plain_context > 0 ? spdlog::level::info : spdlog::level::debug,
                "{} is off unless --spec-type names it: {}", spec_type_name(*dearest), cause);
    types.erase(dearest);
    program_ = load_program(inputs.file, inputs.model.rope);
    drafting_ = {};
  }
}

void Speculation::build(const Inputs& inputs, const SpecTypes& types) {
  drafting_.least_tokens = inputs.settings.least_tokens;
  drafting_.profit = inputs.settings.profit;
  for (const SpecType type : types) {
    drafting_.names.emplace_back(spec_type_name(type));
    if (type < SpecType::kSimple) {
      add_ngrams(inputs, type, !model_type_among(types));
    } else if (type == SpecType::kSimple) {
      add_simple(inputs);
    } else {
      add_attached(inputs, type);
    }
  }
}

void Speculation::add_ngrams(const Inputs& inputs, SpecType type, bool is_alone) {
  const DraftSettings& settings = inputs.settings;
  const std::size_t most =
      is_alone ? settings.most_tokens.value_or(kMostDraftTokens) : kMostDraftTokens;
  if (type == SpecType::kNgramMod) {
    NgramModOptions options = settings.ngram_mod;
    options.most_tokens = std::min(options.most_tokens, most);
    drafting_.bytes += kModTableBytes;
    drafting_.drafters.emplace_back(
        [options](Backend&, PagePool&) { return make_mod_drafter(options); });
    return;
  }
  auto [mode, options] = context_mode(type, settings);
  options.most_tokens = std::min(options.most_tokens, most);
  // Beside a model, a short match would displace a better draft.
  if (is_alone && !settings.types && options.short_key == 0) {
    options.short_key = kDefaultShortKey;
  }
  const std::size_t context = std::max(inputs.model.context, inputs.plain_context);
  drafting_.bytes += inputs.model.parallel * context_drafter_bytes(mode, options, context);
  drafting_.drafters.emplace_back([mode, options, context](Backend&, PagePool&) {
    return make_context_drafter(mode, options, context);
  });
}

// The two models divide the room for caches so that it holds equally many tokens of each.
void Speculation::add_simple(const Inputs& inputs) {
  if (const SpecType type = type_in(*draft_file_); type != SpecType::kSimple) {
    fail(ErrorCode::kInvalidArgument, "{} is a {} drafter, not draft-simple; leave --spec-type out",
         draft_file_->path().string(), spec_type_name(type));
  }
  check_draft_vocabulary(inputs.file, *draft_file_);
  const std::size_t side = program_.sides.size();
  const StateShape shape = program_.sides.emplace_back(load_program(*draft_file_)).state;
  drafting_.bytes += vocabulary_bytes(draft_file_->metadata());

  EngineOptions plan = plan_for(inputs);
  // The target's step is never fitted below this, so the draft model's scratch is always counted.
  const std::size_t least_step = std::min(plan.step_rows, kLeastStepRows);
  SimpleDraftOptions options{.least_probability = inputs.settings.least_probability,
                             .target_vocabulary = program_.vocabulary_size,
                             .step_rows = least_step,
                             .cache = {.layers = {inputs.settings.cache_types}}};
  options.most_tokens = inputs.settings.most_tokens.value_or(options.most_tokens);
  const CacheLayout layout(shape, options.cache);
  const std::size_t need = layout.peak_bytes(plan.context, least_step);
  const std::size_t target_need = plan.bytes_needed(program_.state);
  const MemoryBudget budget(inputs.model, inputs.file, program_, inputs.offload);
  if (inputs.model.fit && budget.cache_room(plan) < need + target_need) {
    plan.step_rows = least_step;
  }
  const std::size_t room = budget.cache_room(plan);
  options.cache_bytes = scaled(room, need, need + target_need);
  if (inputs.model.context > 0 || !inputs.model.fit) {
    const std::size_t least = layout.peak_bytes(kLeastDraftContext, least_step);
    options.cache_bytes =
        std::min(options.cache_bytes, std::max(least, room - std::min(room, target_need)));
  }
  if (plan.streams_experts && !plan.pinned_expert_bytes) {
    // Most of that room is for experts.
    options.cache_bytes = std::min(options.cache_bytes, need);
  }
  if (plan.prefix.bytes && *plan.prefix.bytes < room) {
    options.kept_bytes = scaled(*plan.prefix.bytes, need, target_need);
    options.cache_bytes = std::min(options.cache_bytes, options.kept_bytes + plan.parallel * need);
  }
  if (inputs.model.context > 0 && options.cache_bytes < need) {
    spdlog::warn(
        "the draft model has memory for about {} of {} tokens, and drafts no further; use -ctkd "
        "kvarn4 -ctvd kvarn4, or raise --memory-budget",
        scaled(plan.context, options.cache_bytes, need), plan.context);
  }
  drafting_.bytes += options.cache_bytes;
  drafting_.drafters.emplace_back([side, options](Backend& target, PagePool&) {
    return make_simple_drafter(target.side(side), options);
  });
}

void Speculation::add_attached(const Inputs& inputs, SpecType type) {
  const DrafterKind kind =
      std::ranges::find(kAttached, type, &std::pair<SpecType, DrafterKind>::first)->second;
  drafting_.drafters.push_back(model_drafter(
      attach_drafter(program_, inputs.file, inputs.model.rope, kind, draft_file_.get()),
      inputs.settings.most_tokens, inputs.settings.least_probability));
}

// A head's layer may take its share of the cache, like any other.
std::size_t Speculation::context_beside_head(const Inputs& inputs) const {
  EngineOptions plan = plan_for(inputs);
  plan.context = inputs.plain_context;
  plan.cache_bytes = inputs.plain_bytes;
  return plan.context > 0 ? context_that_fits(program_.state, plan) : 0;
}

std::size_t Speculation::longest_context(const Inputs& inputs) const {
  EngineOptions plan = plan_for(inputs);
  plan.cache_bytes =
      MemoryBudget(inputs.model, inputs.file, program_, inputs.offload).cache_room(plan);
  return context_that_fits(program_.state, plan);
}

// Takes the most rows with which the context asked for fits, or nearly `context` if none was.
bool Speculation::fit_rows(const Inputs& inputs, std::size_t context) {
  const bool may_shrink = inputs.model.fit && inputs.model.context == 0 && context > 0;
  const std::size_t wanted = may_shrink ? context - context / kUnnoticedShare
                                        : plan_as_asked(inputs.model, program_).context;
  for (drafting_.rows = kMostDraftTokens; drafting_.rows >= kLeastRows; drafting_.rows /= 2) {
    if (longest_context(inputs) >= wanted) {
      return true;
    }
  }
  return false;
}

}  // namespace cairn
