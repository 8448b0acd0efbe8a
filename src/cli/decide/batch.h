#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "chat/decisions/decision_encoder.h"
#include "cli/decide/input.h"

namespace cairn {

// Rows about one state, with their prompts.
struct Batch {
  // Throws what DecisionEncoder::encode does.
  Batch(const DecideInput& input, const DecisionEncoder& encoder, const DecideInput::Group& group,
        std::span<const std::size_t> chosen, const EncodingLimits& limits = {});

  // These three are aligned.
  std::vector<std::size_t> indices;
  std::vector<InputRow> rows;
  std::vector<EncodedQuestion> encoded;
  double encode_seconds = 0;
};

// How many rows a batch should have, so that a state with any number of them takes bounded memory.
std::size_t batch_rows(std::size_t orders, std::size_t parallel = 1);

struct TokenCounts {
  std::size_t longest_prompt = 0;
  std::size_t longest_suffix = 0;  // What follows the state in a prompt.
  std::size_t in_states = 0;       // Each once, with the words before it.
  std::size_t in_suffixes = 0;
};

// Encodes every row and keeps none. Throws kInvalidArgument listing the lines that cannot be
// scored, such as those with more than `most_tokens`.
TokenCounts check_prompts(const DecideInput& input, const DecisionEncoder& encoder,
                          std::size_t orders, std::size_t most_tokens);

}  // namespace cairn
