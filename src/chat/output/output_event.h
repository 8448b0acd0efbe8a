#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace cairn {

enum class CallStatus {
  kComplete,   // Its arguments are a JSON object.
  kMalformed,  // The model broke the form. Its arguments may be no JSON.
  kCutOff,     // The token limit came first. Its arguments may be no JSON.
};

// Reasoning comes before all else. A call is one kCallStart, any kArguments and one kCallEnd, with
// nothing between them. Content may come before, between and after calls.
struct OutputEvent {
  enum class Kind { kReasoning, kContent, kCallStart, kArguments, kCallEnd };

  Kind kind = Kind::kContent;
  std::string text{};    // Whole UTF-8; empty only for kCallEnd. For kCallStart, the tool's name.
  std::size_t call = 0;  // Which call, from 0.
  CallStatus status = CallStatus::kComplete;  // Of kCallEnd.

  bool operator==(const OutputEvent&) const = default;
};

using OutputEvents = std::vector<OutputEvent>;

// Why the output ends: the model or a stop string ended it, or a limit or the client cut it off.
enum class OutputEnd { kFinished, kCutOff };

// Adds reasoning, content or arguments, to the last event if that is of the same kind.
inline void add_text(OutputEvents& events, OutputEvent::Kind kind, std::string_view text) {
  if (text.empty()) {
    return;
  }
  if (events.empty() || events.back().kind != kind) {
    events.push_back({.kind = kind});
  }
  events.back().text += text;
}

}  // namespace cairn
