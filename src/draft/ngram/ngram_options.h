#pragma once

#include <cstddef>

namespace cairn {

// For the modes that copy what followed an earlier occurrence of the sequence's last tokens.
struct NgramCopyOptions {
  std::size_t key = 12;  // In tokens, as is `most_tokens`.
  std::size_t most_tokens = 48;
  std::size_t least_hits = 1;  // Earlier occurrences.
  // For ngram-map-k: a shorter key to try when `key` has not occurred; 0 for none.
  std::size_t short_key = 0;
};

struct NgramModOptions {
  std::size_t key = 24;
  std::size_t least_tokens = 48;  // It drafts only where it could go on for so many.
  std::size_t most_tokens = 64;
};

}  // namespace cairn
