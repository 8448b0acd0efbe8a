// What a template writes between two messages can depend on both their roles. So a message starts,
// for a hint, where the request's text before it ends.

#include "chat/hint_offsets.h"

#include <algorithm>
#include <cstdint>
#include <span>

namespace cairn {
namespace {

using Span = MarkedText::Span;
using Spans = std::span<const Span>;

// In bytes, from the role to the content. It stands in for the frame that a template leaves
// unmarked when it does not loop over the messages themselves.
constexpr std::size_t kLongestHeader = 48;

// The number of system and developer messages that open the conversation. With the tools, they
// are its preamble.
std::int32_t count_instructions(const std::vector<std::string>& roles) {
  const auto first_other = std::ranges::find_if(
      roles, [](const std::string& role) { return role != "system" && role != "developer"; });
  return static_cast<std::int32_t>(first_other - roles.begin());
}

template <class Predicate>
Spans before_first(Spans spans, Predicate matches) {
  return {spans.begin(), std::ranges::find_if(spans, matches)};
}

// The end of the last span that is the request's own text and whose message `matches`.
template <class Predicate>
std::size_t end_of_text(Spans spans, Predicate matches) {
  const auto last = std::find_if(spans.rbegin(), spans.rend(), [&](const Span& span) {
    return !is_frame(span) && matches(span.origin.message);
  });
  return last == spans.rend() ? 0 : last->end;
}

std::size_t end_of_text(Spans spans) {
  return end_of_text(spans, [](std::int32_t /*message*/) { return true; });
}

// Only what precedes the conversation's own text can be shared with other conversations.
std::size_t find_boundary(const MarkedText& text, std::int32_t instructions) {
  const Spans opening = before_first(text.spans(), [&](const Span& span) {
    return !is_frame(span) && span.origin.message >= instructions;
  });
  const std::size_t end = end_of_text(opening);
  // Templates follow the tools with long advice of their own, up to the first turn's header.
  const auto first_turn = std::ranges::find_if(text.spans(), [&](const Span& span) {
    return span.begin >= end && span.origin.message == instructions;
  });
  if (end == 0 || first_turn == text.spans().end()) {
    return end;
  }
  return first_turn->begin -
         (is_frame(*first_turn) ? 0 : std::min(kLongestHeader, first_turn->begin - end));
}

std::vector<std::size_t> find_inner(const MarkedText& text, std::int32_t last,
                                    std::int32_t instructions) {
  const Spans spans = text.spans();
  const Spans history = before_first(spans, [&](const Span& span) {
    return span.origin.message == last && !is_blank(text, span);
  });
  // Some templates move the preamble into the last turn, so the message starts a second time.
  std::vector<std::size_t> offsets = {
      end_of_text(history),
      end_of_text(spans, [&](std::int32_t message) { return message < instructions; })};

  std::vector<std::size_t> part_starts;
  const Span* previous = nullptr;
  for (const Span& span : spans) {
    if (span.origin.message == last && span.origin.part >= 0) {
      if (previous != nullptr && previous->origin.part < span.origin.part) {
        part_starts.push_back(previous->end);
      }
      previous = &span;
    }
  }
  const auto final_starts =
      std::span(part_starts).last(std::min<std::size_t>(2, part_starts.size()));
  offsets.insert(offsets.end(), final_starts.begin(), final_starts.end());
  return offsets;
}

}  // namespace

HintOffsets find_hint_offsets(const RenderedChat& chat) {
  const std::int32_t instructions = count_instructions(chat.roles);
  const std::size_t end = end_of_text(
      chat.text.spans(), [](std::int32_t message) { return message != Origin::kTools; });
  HintOffsets offsets{
      .boundary = find_boundary(chat.text, instructions),
      .inner =
          find_inner(chat.text, static_cast<std::int32_t>(chat.roles.size()) - 1, instructions),
      .turn_end = chat.last_turn == LastTurn::kClosed ? end : 0};
  // Tools that follow the last message move on with the conversation.
  std::erase_if(offsets.inner, [&](std::size_t offset) { return offset > end; });
  std::ranges::sort(offsets.inner);
  return offsets;
}

bool is_frame(const MarkedText::Span& span) {
  return span.origin.part == Origin::kFrame;
}

bool is_blank(const MarkedText& text, const MarkedText::Span& span) {
  return std::string_view(text.str())
             .substr(span.begin, span.end - span.begin)
             .find_first_not_of(kBlanks) == std::string_view::npos;
}

}  // namespace cairn
