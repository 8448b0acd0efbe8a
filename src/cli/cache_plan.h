#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

#include "kv/cache_settings.h"

namespace cairn {

// A cache plan is CacheSettings in a JSON file: `cairn tune` writes it and --kv-plan reads it.
// docs/commands.md gives the format.

// Throws kIo, kInvalidArgument, or kUnsupported for a newer version. Messages name the file.
CacheSettings read_cache_plan(const std::string& path);

// The file appears whole or not at all. `notes` is for people, and is left out if null. Throws kIo.
void write_cache_plan(const std::string& path, const CacheSettings& settings,
                      const nlohmann::ordered_json& notes);

}  // namespace cairn
