#pragma once

#include <string_view>
#include <vector>

struct llama_vocab;

namespace cairn {

// libllama's time grows with the square of the added tokens, such as <think>, that one text spells.
// These parts of `text` hold few each, and in turn give the same tokens as the whole.
std::vector<std::string_view> split_after_added_tokens(const llama_vocab* vocabulary,
                                                       std::string_view text);

}  // namespace cairn
