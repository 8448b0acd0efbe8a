#include "cli/draft_settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "cli/flags.h"

namespace cairn {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache", "draft-simple",
     "draft-mtp", "draft-eagle3", "draft-dflash", "draft-dspark"});

SpecType parse_spec_type(const std::string& name) {
  const auto found = std::ranges::find(kNames, name);
  if (found != kNames.end()) {
    return static_cast<SpecType>(found - kNames.begin());
  }
  if (std::ranges::count(kNames, "draft-" + name) > 0) {
    fail(ErrorCode::kInvalidArgument, "the type {0} is called draft-{0}; use that name", name);
  }
  fail(ErrorCode::kInvalidArgument, "there is no type {:?}; use none, or some of {}", name,
       fmt::join(kNames, ", "));
}

}  // namespace

std::string_view spec_type_name(SpecType type) {
  return kNames.at(static_cast<std::size_t>(type));
}

SpecTypes parse_spec_types(std::string_view list) {
  const std::vector<std::string> names = split_list(lower_case(list));
  if (names.empty()) {
    fail(ErrorCode::kInvalidArgument, "it names no type; use none, or some of {}",
         fmt::join(kNames, ", "));
  }
  SpecTypes types;
  for (const std::string& name : names) {
    if (name != "none") {
      types.insert(parse_spec_type(name));
    }
  }
  if (!types.empty() && std::ranges::count(names, "none") > 0) {
    fail(ErrorCode::kInvalidArgument, "none cannot be combined with {}; leave one out",
         spec_type_name(*types.begin()));
  }
  return types;
}

std::optional<SpecType> model_type_among(const SpecTypes& types) {
  const auto first = types.lower_bound(SpecType::kSimple);
  return first != types.end() ? std::optional(*first) : std::nullopt;
}

}  // namespace cairn
