#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace cairn {

enum class CacheType {
  kF32,
  kF16,
  kBf16,
  kQ80,
  kQ61,
  kQ60,
  kQ51,
  kQ50,
  kQ41,
  kQ40,
  kIq4Nl,
  kQ31,
  kQ30,
  kQ21,
  kQ20,
  kKvarn8,
  kKvarn6,
  kKvarn5,
  kKvarn4,
  kKvarn3,
  kKvarn2,
};

inline constexpr std::size_t kBlockChannels = 32;

enum class CacheFamily {
  kFloat,
  kBlock,  // Each token's row is encoded alone, in blocks of kBlockChannels.
  kKvarn,  // A page is encoded whole, once it is full.
};

struct CacheTypeInfo {
  CacheType type;
  std::string_view name;
  CacheFamily family;
  std::size_t bits;  // Of one value's code, without scales.
  bool has_minimum = false;

  // Whether heads of this size can be stored so.
  bool fits(std::size_t head_size) const;
};

// In the order of CacheType.
inline constexpr auto kCacheTypes = std::to_array<CacheTypeInfo>({
    {CacheType::kF32, "f32", CacheFamily::kFloat, 32},
    {CacheType::kF16, "f16", CacheFamily::kFloat, 16},
    {CacheType::kBf16, "bf16", CacheFamily::kFloat, 16},
    {CacheType::kQ80, "q8_0", CacheFamily::kBlock, 8},
    {CacheType::kQ61, "q6_1", CacheFamily::kBlock, 6, true},
    {CacheType::kQ60, "q6_0", CacheFamily::kBlock, 6},
    {CacheType::kQ51, "q5_1", CacheFamily::kBlock, 5, true},
    {CacheType::kQ50, "q5_0", CacheFamily::kBlock, 5},
    {CacheType::kQ41, "q4_1", CacheFamily::kBlock, 4, true},
    {CacheType::kQ40, "q4_0", CacheFamily::kBlock, 4},
    {CacheType::kIq4Nl, "iq4_nl", CacheFamily::kBlock, 4},
    {CacheType::kQ31, "q3_1", CacheFamily::kBlock, 3, true},
    {CacheType::kQ30, "q3_0", CacheFamily::kBlock, 3},
    {CacheType::kQ21, "q2_1", CacheFamily::kBlock, 2, true},
    {CacheType::kQ20, "q2_0", CacheFamily::kBlock, 2},
    {CacheType::kKvarn8, "kvarn8", CacheFamily::kKvarn, 8, true},
    {CacheType::kKvarn6, "kvarn6", CacheFamily::kKvarn, 6, true},
    {CacheType::kKvarn5, "kvarn5", CacheFamily::kKvarn, 5, true},
    {CacheType::kKvarn4, "kvarn4", CacheFamily::kKvarn, 4, true},
    {CacheType::kKvarn3, "kvarn3", CacheFamily::kKvarn, 3, true},
    {CacheType::kKvarn2, "kvarn2", CacheFamily::kKvarn, 2, true},
});

constexpr std::span<const CacheTypeInfo> cache_types() {
  return kCacheTypes;
}

constexpr const CacheTypeInfo& describe(CacheType type) {
  return kCacheTypes[static_cast<std::size_t>(type)];
}

// By its name in lower case.
std::optional<CacheType> find_cache_type(std::string_view name);

}  // namespace cairn
