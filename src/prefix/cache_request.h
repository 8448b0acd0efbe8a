#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace cairn {

// Where later prompts are likely to leave this one, as numbers of tokens before the place.
struct StateHints {
  // After the system prompt and the tools.
  std::optional<std::size_t> boundary = {};
  // Before the last message and before its final content parts, ascending.
  std::vector<std::size_t> inner = {};
  // After the last message and before the assistant's header, which templates often render
  // differently once it is history.
  std::optional<std::size_t> turn_end = {};
};

// How one request uses the prefix cache.
struct CacheRequest {
  bool enabled = true;    // When off, it neither reads nor writes the cache.
  std::string salt = {};  // Requests share states only with those of the same salt.
  StateHints hints = {};
  // For a branch of a fan-out: how many first tokens its siblings share, up to its whole prompt. A
  // state is saved there, and none beyond.
  std::optional<std::size_t> trunk = {};
};

}  // namespace cairn
