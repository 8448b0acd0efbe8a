#pragma once

#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace cairn {

// What options are called in a prompt, and the distinct tokens with which the model names them.
struct OptionLabels {
  std::vector<std::string> names;
  std::vector<Token> tokens;
};

// Up to kMostOptions labels, each of which adds exactly one token to `prompt`: A to Z, AA to ZZ,
// and then other letters, digits and pairs.
OptionLabels find_option_labels(const Tokenizer& tokenizer, const MarkedText& prompt);

}  // namespace cairn
