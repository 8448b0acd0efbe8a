#pragma once

#include <cstddef>

// Bounds on the sizes in a `qwen4exp` model that cost memory though no tensor vouches for them. The
// converter refuses what the loader would.

namespace cairn {

inline constexpr std::size_t kMostStreams = 16;            // Ops are recorded for each.
inline constexpr std::size_t kLongestNgram = 16;           // A sequence keeps rows for each token.
inline constexpr std::size_t kMostSelectedTokens = 65536;  // Each row of a step lists them.
inline constexpr std::size_t kLongestIndexBlock = 128;     // Every block's length divides it.

}  // namespace cairn
