#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "cli/flags.h"
#include "kv/cache_settings.h"

namespace cairn {

struct ModelOptions;

inline constexpr std::size_t kLongestTail = std::numeric_limits<std::uint32_t>::max();

// What --kv-tail-tokens asks of the one group of layers that a model has.
struct TailRequest {
  std::size_t tokens = 0;
  std::string group_id = {};  // Such as "full@l0", if it named one. Only the model can check it.

  bool operator==(const TailRequest&) const = default;
};

// They take any letter case, and throw kInvalidArgument.
CacheType parse_cache_type(std::string_view text);
CacheType parse_type_or_alias(const std::string& value);
CacheType parse_tail_type(std::string_view text);
TailRequest parse_tail_request(std::string_view text);

// Where one side is KVarN, makes the other the same, with a warning that names its flag.
void spread_kvarn(LayerTypes& types, std::string_view keys_flag, std::string_view values_flag);

// Adds the flags that set the cache's members of `options`.
void add_cache_flags(Flags& flags, ModelOptions& options);

}  // namespace cairn
