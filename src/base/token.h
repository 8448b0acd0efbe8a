#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace cairn {

// An index into a model's vocabulary.
using Token = std::int32_t;

// The length of the longest common prefix.
inline std::size_t common_length(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<std::size_t>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first -
                                  a.begin());
}

}  // namespace cairn
