#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"

namespace cairn {

// How a model writes a call. docs/tools.md shows each.
enum class ToolForm {
  kNone,     // Nothing is a call.
  kJson,     // <tool_call>{"name": ..., "arguments": {...}}</tool_call>
  kXml,      // <tool_call><function=NAME><parameter=KEY>...</parameter></function></tool_call>
  kLlama,    // {"name": ..., "parameters": {...}}, bare or after <|python_tag|>
  kGeneric,  // As kJson, taught by Cairn's instructions and not by the template.
  kGemma,    // <|tool_call>call:NAME{KEY:<|"|>TEXT<|"|>,...}<tool_call|>
};

inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";
inline constexpr std::string_view kFunctionOpen = "<function=";
inline constexpr std::string_view kFunctionClose = "</function>";
inline constexpr std::string_view kParameterOpen = "<parameter=";
inline constexpr std::string_view kParameterClose = "</parameter>";
inline constexpr std::string_view kPythonTag = "<|python_tag|>";
inline constexpr std::string_view kGemmaCallOpen = "<|tool_call>";
inline constexpr std::string_view kGemmaCallClose = "<tool_call|>";
inline constexpr std::string_view kGemmaCallPrefix = "call:";
inline constexpr std::string_view kGemmaQuote = "<|\"|>";

// These forms have no escapes, so the first such character ends a name.
inline constexpr std::string_view kXmlNameEnds = "<>\n";  // A tool's or a parameter's.
inline constexpr std::string_view kGemmaNameEnds = "{<\n";

// The tag with which a call begins. In the Llama form it is optional.
constexpr std::string_view opening_tag(ToolForm form) {
  return form == ToolForm::kLlama   ? kPythonTag
         : form == ToolForm::kGemma ? kGemmaCallOpen
                                    : kCallOpen;
}

// Where the prompt leaves the model.
enum class OutputStart {
  kMayReason,    // It reasons if it begins with the opening tag.
  kInReasoning,  // The prompt has opened the reasoning.
  kInAnswer,     // The prompt has closed it, or has begun the answer.
};

struct ReasoningTags {
  std::string open = "<think>";
  std::string close = "</think>";
};

// What a model's output for one prompt looks like.
struct OutputFormat {
  ReasoningTags reasoning{};
  OutputStart start = OutputStart::kMayReason;
  ToolForm tool_form = ToolForm::kNone;
  std::vector<ToolDefinition> tools{};
  bool parallel_calls = true;  // If not, whatever follows the first call is content.
  // False under a schema, where an answer is calls or JSON, whose strings may spell a call.
  bool calls_after_content = true;
};

}  // namespace cairn
