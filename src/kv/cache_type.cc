#include "kv/cache_type.h"

#include <algorithm>
#include <array>
#include <bit>

namespace cairn {
namespace {

using enum CacheType;
using enum CacheFamily;

constexpr auto kTypes = std::to_array<CacheTypeInfo>({
    {kF32, "f32", kFloat, 32},
    {kF16, "f16", kFloat, 16},
    {kBf16, "bf16", kFloat, 16},
    {kQ80, "q8_0", kBlock, 8},
    {kQ61, "q6_1", kBlock, 6, true},
    {kQ60, "q6_0", kBlock, 6},
    {kQ51, "q5_1", kBlock, 5, true},
    {kQ50, "q5_0", kBlock, 5},
    {kQ41, "q4_1", kBlock, 4, true},
    {kQ40, "q4_0", kBlock, 4},
    {kIq4Nl, "iq4_nl", kBlock, 4},
    {kQ31, "q3_1", kBlock, 3, true},
    {kQ30, "q3_0", kBlock, 3},
    {kQ21, "q2_1", kBlock, 2, true},
    {kQ20, "q2_0", kBlock, 2},
    {kKvarn8, "kvarn8", kKvarn, 8, true},
    {kKvarn6, "kvarn6", kKvarn, 6, true},
    {kKvarn5, "kvarn5", kKvarn, 5, true},
    {kKvarn4, "kvarn4", kKvarn, 4, true},
    {kKvarn3, "kvarn3", kKvarn, 3, true},
    {kKvarn2, "kvarn2", kKvarn, 2, true},
});
static_assert(std::ranges::is_sorted(kTypes, {}, &CacheTypeInfo::type) &&
              kTypes.size() == static_cast<std::size_t>(kKvarn2) + 1);

}  // namespace

bool CacheTypeInfo::fits(std::size_t head_size) const {
  if (family == kKvarn) {
    return std::has_single_bit(head_size) && head_size >= 64 && head_size <= 512;
  }
  return family == kFloat || head_size % 32 == 0;
}

std::span<const CacheTypeInfo> cache_types() {
  return kTypes;
}

const CacheTypeInfo& describe(CacheType type) {
  return kTypes[static_cast<std::size_t>(type)];
}

std::optional<CacheType> find_cache_type(std::string_view name) {
  const auto found = std::ranges::find(kTypes, name, &CacheTypeInfo::name);
  return found == kTypes.end() ? std::nullopt : std::optional(found->type);
}

}  // namespace cairn
