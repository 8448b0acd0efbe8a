#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "chat/chat_prompt.h"

namespace cairn {

// The places of StateHints, as offsets in the rendered text. 0 stands for none.
struct HintOffsets {
  std::size_t boundary = 0;
  std::vector<std::size_t> inner;  // Ascending.
  std::size_t turn_end = 0;
};

HintOffsets find_hint_offsets(const RenderedChat& chat);

inline constexpr std::string_view kBlanks = " \t\n\v\f\r";

bool is_frame(const MarkedText::Span& span);
// A loop that only looks through the messages may still write blanks, which open no turn.
bool is_blank(const MarkedText& text, const MarkedText::Span& span);

}  // namespace cairn
