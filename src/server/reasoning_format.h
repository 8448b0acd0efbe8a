#pragma once

#include <string_view>

namespace cairn {

// Where a chat's answer shows its reasoning.
enum class ReasoningFormat {
  kSeparate,  // Apart from the content.
  kInline,    // In the content, as the model wrote it, tags included.
  kBoth,
};

// By llama-server's names, in any letter case. Throws kInvalidArgument.
ReasoningFormat reasoning_format_named(std::string_view name);

}  // namespace cairn
