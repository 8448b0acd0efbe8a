#include "kv/cache_type.h"

#include <algorithm>
#include <bit>

namespace cairn {

static_assert(std::ranges::is_sorted(kCacheTypes, {}, &CacheTypeInfo::type) &&
              kCacheTypes.size() == static_cast<std::size_t>(CacheType::kKvarn2) + 1);

bool CacheTypeInfo::fits(std::size_t head_size) const {
  if (family == CacheFamily::kKvarn) {
    return std::has_single_bit(head_size) && head_size >= 64 && head_size <= 512;
  }
  return family == CacheFamily::kFloat || head_size % kBlockChannels == 0;
}

std::optional<CacheType> find_cache_type(std::string_view name) {
  const auto found = std::ranges::find(kCacheTypes, name, &CacheTypeInfo::name);
  return found == kCacheTypes.end() ? std::nullopt : std::optional(found->type);
}

}  // namespace cairn
