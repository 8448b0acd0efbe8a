#include "cli/cache_flags.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <vector>

#include "base/ascii.h"
#include "cli/cache_plan.h"
#include "cli/model_flags.h"

namespace cairn {
namespace {

constexpr std::size_t kAutomaticTail = 1024;

std::string type_names() {
  std::vector<std::string_view> names;
  for (const CacheTypeInfo& info : cache_types()) {
    names.push_back(info.name);
  }
  return fmt::to_string(fmt::join(names, ", "));
}

std::size_t parse_tail_length(std::string_view text) {
  return parse_number<std::size_t>(text, 0, kLongestTail);
}

TailRequest parse_named_tail(const std::string& entry) {
  const std::vector<std::string> parts = split_list(entry, '=');
  if (parts.size() != 2 || std::ranges::count(entry, '=') != 1) {
    fail(ErrorCode::kInvalidArgument, "expected GROUP=N, got '{}'", entry);
  }
  const std::string& group = parts[0];
  if (group != "full" && !group.starts_with("full@l")) {
    fail(ErrorCode::kInvalidArgument,
         "there is no group '{}'; the models that Cairn runs have one group, full", group);
  }
  return {parse_tail_length(parts[1]), group == "full" ? "" : group};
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

TailRequest parse_tail_request(std::string_view text) {
  const std::vector<std::string> entries = split_list(lower_case(text));
  if (std::ssize(entries) != std::ranges::count(text, ',') + 1) {
    fail(ErrorCode::kInvalidArgument, "'{}' has an empty entry; give N, auto or full=N", text);
  }
  const auto named = std::ranges::count_if(
      entries, [](const std::string& entry) { return entry.find('=') != std::string::npos; });
  if (named == 0) {
    if (entries.size() > 1) {
      fail(ErrorCode::kInvalidArgument,
           "'{}' has {} entries, and the models that Cairn runs have one group, full", text,
           entries.size());
    }
    return {entries[0] == "auto" ? kAutomaticTail : parse_tail_length(entries[0])};
  }
  if (named < std::ssize(entries)) {
    fail(ErrorCode::kInvalidArgument, "'{}' mixes named and positional entries; use one style",
         text);
  }
  TailRequest request;
  for (const std::string& entry : entries) {
    request = parse_named_tail(entry);
  }
  if (entries.size() > 1) {
    fail(ErrorCode::kInvalidArgument, "'{}' names the group full more than once", text);
  }
  return request;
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
  add({"--kv-tail-tokens",
       "How many of its newest keys each token reads exact (default: 0; 128 with KVarN)",
       "LLAMA_ARG_KV_TAIL_TOKENS"},
      "N|auto|GROUP=N", [&](const std::string& value) {
        const TailRequest request = parse_tail_request(value);
        cache.tail_tokens = request.tokens;
        options.tail_group_id = request.group_id;
      });
  add({"--kv-tail-type", "f16 or bf16 (default: f16 with KVarN, else bf16)",
       "LLAMA_ARG_KV_TAIL_TYPE"},
      "TYPE", [&](const std::string& value) { cache.tail_type = parse_tail_type(value); });

  const auto planned = std::make_shared<bool>(false);
  add({"--kv-plan", "A file from 'cairn tune', in place of the four flags above",
       "LLAMA_ARG_KV_PLAN"},
      "FILE", [&cache, planned](const std::string& path) {
        cache = read_cache_plan(path);
        *planned = true;
      });
  flags.exclude("--kv-plan",
                {"--cache-type-k", "--cache-type-v", "--kv-tail-tokens", "--kv-tail-type"});
  flags.after_parsing([&cache, planned] {
    if (!*planned) {
      spread_kvarn(cache.layers[0], "-ctk", "-ctv");
    }
  });
}

}  // namespace cairn
