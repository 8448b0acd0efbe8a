#pragma once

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

enum class CacheFamily {
  kFloat,
  kBlock,  // Each token's row is encoded alone, in blocks of 32 channels.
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

std::span<const CacheTypeInfo> cache_types();
const CacheTypeInfo& describe(CacheType type);
// By its name in lower case.
std::optional<CacheType> find_cache_type(std::string_view name);

}  // namespace cairn
