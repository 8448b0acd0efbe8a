#pragma once

#include <string>
#include <string_view>

#include "cli/flags.h"
#include "kv/cache_settings.h"

namespace cairn {

struct ModelOptions;
struct Program;

// They take any letter case, and throw kInvalidArgument.
CacheType parse_cache_type(std::string_view text);
CacheType parse_type_or_alias(const std::string& value);
CacheType parse_tail_type(std::string_view text);

// Where one side is KVarN, makes the other the same, with a warning that names its flag.
void spread_kvarn(LayerTypes& types, std::string_view keys_flag, std::string_view values_flag);

// Adds the flags that set the cache's members of `options`.
void add_cache_flags(Flags& flags, ModelOptions& options);

// Throws kInvalidArgument if they name a group that the model lacks, and warns of idle ones.
void check_cache_flags(const ModelOptions& options, const Program& program);

}  // namespace cairn
