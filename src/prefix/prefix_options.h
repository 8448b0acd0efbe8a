#pragma once

#include <cstddef>
#include <optional>

namespace cairn {

// A gap of so few tokens is worth neither a state of its own nor a report.
inline constexpr std::size_t kNearTokens = 32;

struct PrefixOptions {
  // The most that cached states may hold; 0 keeps none. Unset: 8 GiB beyond one whole context.
  // The engine's memory bounds them too.
  std::optional<std::size_t> bytes = {};
  std::size_t boundaries = 4;
  std::size_t checkpoint_tokens = 4096;  // Between rolling checkpoints; 0 for none.
  bool hints = true;                     // Whether StateHints are followed.
  bool idle_prefill = true;              // Whether an idle engine reads ahead for the next turn.
  bool pays_rent = true;                 // Whether states give way to experts that would save more.
};

}  // namespace cairn
