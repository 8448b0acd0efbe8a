#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "program/program.h"

namespace cairn {

inline constexpr std::size_t kLongestTail = std::numeric_limits<std::uint32_t>::max();

// What --kv-tail-tokens asks for.
struct TailRequest {
  std::size_t tokens = 0;
  std::optional<std::size_t> window_tokens = {};
  // The groups that a list addresses, such as "full" or "swa@l0". Only the model can check them.
  std::vector<std::string> groups = {};

  bool operator==(const TailRequest&) const = default;
};

// It takes any letter case, and throws kInvalidArgument.
TailRequest parse_tail_request(std::string_view text);

// Throws kInvalidArgument unless `groups` is empty or names exactly the model's groups.
void check_tail_groups(std::span<const std::string> groups, const Program& program);

}  // namespace cairn
