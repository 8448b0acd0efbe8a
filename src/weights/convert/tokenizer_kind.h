#pragma once

#include <string>

#include "weights/convert/json_value.h"

namespace cairn {

// Which of libllama's tokenizers behaves as a tokenizer.json does.
struct TokenizerKind {
  bool sentence_piece = false;  // Otherwise byte-level BPE.
  std::string pre_tokenizer;    // For tokenizer.ggml.pre.
  bool space_prefix = false;    // Whether SentencePiece puts a space before the text.
};

// Judges by the steps that the file describes, so that fine-tunes and models with a vocabulary of
// their own are recognised too. Throws kUnsupported or kBadModel.
TokenizerKind identify_tokenizer(const JsonValue& tokenizer);

}  // namespace cairn
