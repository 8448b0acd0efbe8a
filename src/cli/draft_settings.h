#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string_view>

#include "cli/model_source.h"
#include "draft/draft_options.h"
#include "draft/ngram/ngram_options.h"
#include "kv/cache_settings.h"

namespace cairn {

// The values of --spec-type, in the order in which drafters are asked.
enum class SpecType {
  kNgramSimple,
  kNgramMapK,
  kNgramMapK4v,
  kNgramMod,
  kNgramCache,
  kSimple,
  kMtp,
  kEagle3,
  kDflash,
  kDspark,
};
using SpecTypes = std::set<SpecType>;

std::string_view spec_type_name(SpecType type);
// Throws kInvalidArgument. "none" gives no types.
SpecTypes parse_spec_types(std::string_view list);
std::optional<SpecType> model_type_among(const SpecTypes& types);

// What the --spec-* flags ask for. As it is built, it asks for no drafter.
struct DraftSettings {
  std::optional<SpecTypes> types = SpecTypes();  // Unset: the draft model's, or the defaults.
  ModelSource source;
  std::optional<std::size_t> most_tokens;
  std::size_t least_tokens = 0;
  double least_probability = 0;
  LayerTypes cache_types;
  NgramCopyOptions ngram_simple;
  NgramCopyOptions ngram_map_k;
  NgramCopyOptions ngram_map_k4v;
  NgramModOptions ngram_mod;
  ProfitOptions profit;

  bool has_model() const { return !source.path.empty() || !source.repo.empty(); }
  bool are_named() const { return types || has_model(); }
  bool is_off() const { return types && types->empty(); }
};

}  // namespace cairn
