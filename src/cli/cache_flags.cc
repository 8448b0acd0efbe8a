#include "cli/cache_flags.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "base/ascii.h"
#include "cli/cache_plan.h"
#include "cli/model_flags.h"
#include "cli/tail_request.h"

namespace cairn {
namespace {

std::string type_names() {
  std::vector<std::string_view> names;
  for (const CacheTypeInfo& info : cache_types()) {
    names.push_back(info.name);
  }
  return fmt::to_string(fmt::join(names, ", "));
}

// What was given that settles only once all flags are read.
struct Pending {
  bool planned = false;
  std::optional<CacheType> window_keys;
  std::optional<CacheType> window_values;
};

// A side that is not given is as in the other layers, unless that would pair KVarN with another
// family.
CacheType inherit(CacheType other_layers, CacheType other_side) {
  const auto is_kvarn = [](CacheType type) { return describe(type).family == CacheFamily::kKvarn; };
  return is_kvarn(other_layers) == is_kvarn(other_side) ? other_layers : other_side;
}

void settle_window_types(const Pending& given, CacheSettings& cache) {
  const auto& [planned, keys, values] = given;
  const LayerTypes usual = cache.layers[0];
  if (keys && values) {
    cache.window_types = {*keys, *values};
    spread_kvarn(*cache.window_types, "--cache-type-k-swa", "--cache-type-v-swa");
  } else if (keys) {
    cache.window_types = {*keys, inherit(usual.values, *keys)};
  } else if (values) {
    cache.window_types = {inherit(usual.keys, *values), *values};
  }
}

}  // namespace

CacheType parse_cache_type(std::string_view text) {
  const std::optional<CacheType> type = find_cache_type(lower_case(text));
  if (!type) {
    fail(ErrorCode::kInvalidArgument, "there is no cache type {:?}; use one of {}", text,
         type_names());
  }
  return *type;
}

// BeeLlama still takes the names of its former TurboQuant types.
CacheType parse_type_or_alias(const std::string& value) {
  const std::string name = lower_case(value);
  for (const int bits : {2, 3, 4}) {
    if (name == fmt::format("turbo{}", bits) || name == fmt::format("turbo{}_tcq", bits)) {
      spdlog::warn("the cache type {} is taken as kvarn{}", name, bits);
      return parse_cache_type(fmt::format("kvarn{}", bits));
    }
  }
  return parse_cache_type(value);
}

void spread_kvarn(LayerTypes& types, std::string_view keys_flag, std::string_view values_flag) {
  const bool in_keys = describe(types.keys).family == CacheFamily::kKvarn;
  if (in_keys == (describe(types.values).family == CacheFamily::kKvarn)) {
    return;
  }
  const CacheType kvarn = in_keys ? types.keys : types.values;
  spdlog::warn("KVarN stores both keys and values, so {} is {} too, not {}",
               in_keys ? values_flag : keys_flag, describe(kvarn).name,
               describe(in_keys ? types.values : types.keys).name);
  types = {kvarn, kvarn};
}

CacheType parse_tail_type(std::string_view text) {
  const std::string name = lower_case(text);
  if (name != "f16" && name != "bf16") {
    fail(ErrorCode::kInvalidArgument, "expected f16 or bf16, got {:?}", text);
  }
  return parse_cache_type(name);
}

void add_cache_flags(Flags& flags, ModelOptions& options) {
  const auto add = [&](Flag flag, std::string value_name, Flags::Setter set) {
    flags.add(std::move(flag), std::move(value_name),
              [&options, set = std::move(set)](const std::string& value) {
                set(value);
                options.cache_given = true;
              });
  };
  CacheSettings& cache = options.cache;
  flags.group("Cache");
  add({"-ctk,--cache-type-k", "The type of cached keys (default: f16): " + type_names(),
       "LLAMA_ARG_CACHE_TYPE_K"},
      "TYPE", [&](const std::string& value) { cache.layers[0].keys = parse_type_or_alias(value); });
  add({"-ctv,--cache-type-v", "The type of cached values (default: f16)", "LLAMA_ARG_CACHE_TYPE_V"},
      "TYPE",
      [&](const std::string& value) { cache.layers[0].values = parse_type_or_alias(value); });
  const auto pending = std::make_shared<Pending>();
  add({"--cache-type-k-swa", "The type of keys in layers with a sliding window (default: as -ctk)",
       "LLAMA_ARG_CACHE_TYPE_K_SWA"},
      "TYPE",
      [pending](const std::string& value) { pending->window_keys = parse_type_or_alias(value); });
  add({"--cache-type-v-swa", "The type of values in those layers (default: as -ctv)",
       "LLAMA_ARG_CACHE_TYPE_V_SWA"},
      "TYPE",
      [pending](const std::string& value) { pending->window_values = parse_type_or_alias(value); });
  add({"--kv-tail-tokens",
       "How many of its newest keys each token reads exact (default: 0; 128 with KVarN)",
       "LLAMA_ARG_KV_TAIL_TOKENS"},
      "N|auto|full=N,swa=N", [&](const std::string& value) {
        const TailRequest request = parse_tail_request(value);
        cache.tail_tokens = request.tokens;
        cache.window_tail_tokens = request.window_tokens;
        options.tail_groups = request.groups;
      });
  add({"--kv-tail-type", "f16 or bf16 (default: f16 with KVarN, else bf16)",
       "LLAMA_ARG_KV_TAIL_TYPE"},
      "TYPE", [&](const std::string& value) { cache.tail_type = parse_tail_type(value); });

  add({"--kv-plan", "A file from 'cairn tune', in place of the six flags above",
       "LLAMA_ARG_KV_PLAN"},
      "FILE", [&cache, pending](const std::string& path) {
        cache = read_cache_plan(path);
        pending->planned = true;
      });
  flags.exclude("--kv-plan", {"--cache-type-k", "--cache-type-v", "--cache-type-k-swa",
                              "--cache-type-v-swa", "--kv-tail-tokens", "--kv-tail-type"});
  flags.after_parsing([&cache, pending] {
    if (!pending->planned) {
      spread_kvarn(cache.layers[0], "-ctk", "-ctv");
      settle_window_types(*pending, cache);
    }
  });
}

void check_cache_flags(const ModelOptions& options, const Program& program) {
  check_tail_groups(options.tail_groups, program);
  const auto slides = [](const KvShape& layer) { return layer.window > 0; };
  if (options.cache.window_types && std::ranges::none_of(program.state.own_layers(), slides)) {
    spdlog::warn(
        "no layer has a window, so --cache-type-k-swa and --cache-type-v-swa are not used");
  }
}

}  // namespace cairn
