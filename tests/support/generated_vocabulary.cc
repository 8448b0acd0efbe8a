#include "support/generated_vocabulary.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cairn {
namespace {

constexpr std::int64_t kNormal = 1;
constexpr std::int64_t kControl = 3;
constexpr std::int64_t kUserDefined = 4;

// Byte-level BPE spells a printable byte as itself, and numbers the others from U+0100.
std::vector<std::string> byte_tokens() {
  std::vector<std::string> tokens;
  unsigned next_stand_in = 0x100;
  for (unsigned byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const unsigned point = printable ? byte : next_stand_in++;
    tokens.push_back(point < 0x80 ? std::string{static_cast<char>(point)}
                                  : std::string{static_cast<char>(0xC0 | point >> 6),
                                                static_cast<char>(0x80 | (point & 0x3F))});
  }
  return tokens;
}

}  // namespace

void add_generated_vocabulary(Metadata& metadata, std::size_t size) {
  std::vector<std::string> tokens = byte_tokens();
  std::vector<std::int64_t> types(tokens.size(), kNormal);
  const auto add = [&](std::string text, std::int64_t type) {
    tokens.push_back(std::move(text));
    types.push_back(type);
    return tokens.size() - 1;
  };
  const std::size_t end_of_text = add("<|endoftext|>", kControl);
  add("<|im_start|>", kControl);
  const std::size_t end_of_turn = add("<|im_end|>", kControl);
  for (const char* tag : {"<think>", "</think>", "<tool_call>", "</tool_call>"}) {
    add(tag, kUserDefined);
  }
  std::vector<std::string> merges = {"Ġ t", "h e",   "Ġt he", "i n", "e r",   "Ġ a",  "o n",
                                     "r e", "s t",   "a n",   "o r", "l l",   "e ll", "Ġ w",
                                     "u s", "us er", "in g",  "l d", "Ġw or", "Ċ Ċ"};
  if (size == kSizeWithLetterPairs) {
    for (char first = 'A'; first <= 'Z'; ++first) {
      for (char second = 'A'; second <= 'Z'; ++second) {
        merges.push_back({first, ' ', second});
      }
    }
  }
  for (std::string joined : merges) {
    add(joined.erase(joined.find(' '), 1), kNormal);
  }
  ensure(tokens.size() <= size, "a generated vocabulary has room for its fixed tokens");
  while (tokens.size() < size) {
    add("Ġw" + std::to_string(tokens.size()), kNormal);
  }

  metadata.set_text("tokenizer.ggml.model", "gpt2");
  metadata.set_text("tokenizer.ggml.pre", "qwen2");
  metadata.set_texts("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set_integers("tokenizer.ggml.token_type", std::move(types));
  metadata.set_texts("tokenizer.ggml.merges", std::move(merges));
  metadata.set_count("tokenizer.ggml.bos_token_id", end_of_text);
  metadata.set_count("tokenizer.ggml.padding_token_id", end_of_text);
  metadata.set_count("tokenizer.ggml.eos_token_id", end_of_turn);
  metadata.set_boolean("tokenizer.ggml.add_bos_token", false);
}

}  // namespace cairn
