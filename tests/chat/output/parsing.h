#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "chat/output/output_parser.h"
#include "text/utf8.h"

namespace cairn {

inline void PrintTo(const ToolCall& call, std::ostream* out) {
  *out << call.name << '(' << call.arguments << ')';
}

inline void PrintTo(const ParsedOutput& output, std::ostream* out) {
  *out << testing::PrintToString(
      std::tie(output.reasoning, output.content, output.calls, output.statuses));
}

inline OutputFormat format_of(ToolForm form, OutputStart start = OutputStart::kMayReason) {
  const ToolDefinition edit{"edit", "", R"({
    "required": ["path"],
    "$defs": {"Count": {"type": "integer"}, "Loop": {"$ref": "#/$defs/Loop"}},
    "properties": {
      "path": {"type": "string"}, "old": {"type": "string"}, "all": {"type": "boolean"},
      "count": {"$ref": "#/$defs/Count"}, "loop": {"$ref": "#/$defs/Loop"},
      "lines": {"type": "array"}, "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
      "mode": {"enum": ["1", "2"]}, "either": {"type": ["string", "object"]}}})"};
  return {.start = start, .tool_form = form, .tools = {edit, {"clock"}}};
}

// Adds up events as a client would, and checks their order on the way.
class EventSum {
 public:
  void add(const OutputEvents& events) {
    for (const OutputEvent& event : events) {
      add(event);
    }
  }

  ParsedOutput output;

 private:
  void add(const OutputEvent& event) {
    using Kind = OutputEvent::Kind;
    const bool is_in_call = output.calls.size() > output.statuses.size();
    ASSERT_EQ(is_in_call, event.kind == Kind::kArguments || event.kind == Kind::kCallEnd);
    ASSERT_EQ(event.text.empty(), event.kind == Kind::kCallEnd);
    ASSERT_EQ(repair_utf8(event.text), event.text);
    if (event.kind == Kind::kReasoning) {
      ASSERT_TRUE(output.content.empty() && output.calls.empty());
      output.reasoning += event.text;
    } else if (event.kind == Kind::kContent) {
      output.content += event.text;
    } else {
      ASSERT_EQ(event.call, output.statuses.size());
      if (event.kind == Kind::kCallStart) {
        output.calls.push_back({.name = event.text});
      } else if (event.kind == Kind::kArguments) {
        output.calls.back().arguments += event.text;
      } else {
        output.statuses.push_back(event.status);
      }
    }
  }
};

inline ParsedOutput parse_pieces(const OutputFormat& format,
                                 const std::vector<std::string_view>& pieces, OutputEnd end) {
  OutputParser parser(format);
  EventSum sum;
  for (const std::string_view piece : pieces) {
    sum.add(parser.append(piece));
  }
  sum.add(parser.finish(end));
  EXPECT_EQ(sum.output, parser.output());
  EXPECT_EQ(sum.output.calls.size(), sum.output.statuses.size());
  return sum.output;
}

inline std::vector<std::string_view> bytes_of(std::string_view text) {
  std::vector<std::string_view> bytes;
  bytes.reserve(text.size());
  for (std::size_t at = 0; at < text.size(); ++at) {
    bytes.push_back(text.substr(at, 1));
  }
  return bytes;
}

}  // namespace cairn
