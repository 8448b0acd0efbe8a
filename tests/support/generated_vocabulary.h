#pragma once

#include <cstddef>

#include "weights/metadata.h"

namespace cairn {

// A vocabulary of just this size also has AA to ZZ, which label a decision's many options.
inline constexpr std::size_t kSizeWithLetterPairs = 997;

// Adds a byte-level BPE vocabulary of `size` tokens: the bytes, ChatML's control tokens, the
// reasoning and tool-call tags, a few merges, and then filler words that text never produces.
void add_generated_vocabulary(Metadata& metadata, std::size_t size);

}  // namespace cairn
