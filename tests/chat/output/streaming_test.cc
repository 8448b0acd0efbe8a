// However an output is cut into pieces, and however broken it is, it parses the same.

#include <algorithm>
#include <random>

#include "chat/chat_json.h"
#include "chat/output/parsing.h"

namespace cairn {
namespace {

// No tag or key has this letter, so none may go missing.
constexpr char kTracer = 'Z';

std::vector<std::string> well_formed(ToolForm form) {
  if (form == ToolForm::kXml) {
    return {
        "<think>\nZ é\n</think>\n\nZ\n\n<tool_call>\n<function=edit>\n<parameter=old>\n Z😀 "
        "<b>\"\n\n"
        "</parameter>\n<parameter=lines>\n[\"Z\"]\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>\n<function=edit>\n<parameter=all>\nTrue\n</parameter>\n</function>\n"
        "</tool_call>\n<tool_call>\n<function=clock>\n</function>\n</tool_call>"};
  }
  if (form == ToolForm::kGemma) {
    return {
        "<think>\nZ é\n</think>Z\n"
        R"(<|tool_call>call:edit{lines:[1,{Z:None},[]],old:<|"|>Z😀 "<|"<|"|>}<tool_call|>)",
        R"(<|tool_call>call:edit{ "Z\"": "Z\n", b: Z, }<tool_call|>)"
        "<|tool_call>call:clock{}<tool_call|>"};
  }
  if (form == ToolForm::kLlama) {
    return {
        R"({"name": "edit", "parameters": {"old": "Z😀 \" }", "lines": [{"Z": 1}]}})",
        R"(Z <|python_tag|>{"parameters": {"Z": 1}, "name": "edit"}; {"name": "clock", "parameters": {}})"};
  }
  return {
      "<think>\nZ é\n</think>\n\nZ\n\n<tool_call>\n"
      R"({"name": "edit", "arguments": {"old": "Z😀 \" }", "lines": [1]}})"
      "\n</tool_call>",
      R"(<tool_call>{"arguments": {"Z": 1}, "name": "edit"}</tool_call>)"
      "\n"
      R"(<tool_call>{"name": "clock", "arguments": "{\"Z\": 1}"}</tool_call>)"};
}

std::string mutated(std::string text, std::mt19937& random) {
  static const std::vector<std::string> scraps = {"<think>",
                                                  "</think>",
                                                  "<tool_call>",
                                                  "</tool_call>",
                                                  "<function=edit>",
                                                  "</function>",
                                                  "<parameter=note>",
                                                  "\n</parameter>",
                                                  "<|python_tag|>",
                                                  "<|tool_call>",
                                                  "<tool_call|>",
                                                  "<|\"|>",
                                                  ":",
                                                  "]",
                                                  "\"name\"",
                                                  "\"arguments\": ",
                                                  "null",
                                                  "{",
                                                  "}",
                                                  "[",
                                                  "\"",
                                                  "\\",
                                                  ",",
                                                  "<",
                                                  ">",
                                                  "`",
                                                  ";",
                                                  "\n",
                                                  " ",
                                                  "Z",
                                                  "Z",
                                                  "\xF0\x9F",
                                                  "\xFF",
                                                  {'\0'}};
  for (std::size_t edits = 1 + random() % 3; edits > 0; --edits) {
    const std::size_t at = random() % (text.size() + 1);
    const std::size_t kind = random() % 6;
    if (kind < 3) {
      text.insert(at, scraps[random() % scraps.size()]);
    } else if (kind == 3) {
      text.erase(at, 1 + random() % 12);
    } else if (kind == 4) {
      text.insert(random() % (text.size() + 1), text.substr(at, random() % 40));
    } else {
      text.resize(at);
    }
  }
  return text;
}

void check_result(const ParsedOutput& output, std::string_view text, OutputEnd end) {
  std::string kept = output.reasoning + output.content;
  for (std::size_t index = 0; index < output.calls.size(); ++index) {
    kept += output.calls[index].name + output.calls[index].arguments;
    EXPECT_TRUE(output.statuses[index] != CallStatus::kComplete ||
                is_json(output.calls[index].arguments));
    EXPECT_TRUE(output.statuses[index] != CallStatus::kCutOff || end == OutputEnd::kCutOff);
  }
  EXPECT_EQ(std::ranges::count(kept, kTracer), std::ranges::count(text, kTracer));
}

void check_every_cut(const OutputFormat& format, std::string_view text, OutputEnd end) {
  SCOPED_TRACE(text);
  const ParsedOutput whole = parse_pieces(format, {text}, end);
  check_result(whole, text, end);
  ASSERT_EQ(parse_pieces(format, bytes_of(text), end), whole);
  for (std::size_t at = 0; at <= text.size(); ++at) {
    ASSERT_EQ(parse_pieces(format, {text.substr(0, at), text.substr(at)}, end), whole) << at;
  }
}

class Streaming : public testing::TestWithParam<ToolForm> {};
INSTANTIATE_TEST_SUITE_P(OutputParser, Streaming,
                         testing::Values(ToolForm::kJson, ToolForm::kXml, ToolForm::kLlama,
                                         ToolForm::kGeneric, ToolForm::kGemma));

TEST_P(Streaming, AgreesWithWholeParsingAtEveryCut) {
  std::mt19937 random(static_cast<unsigned>(GetParam()));
  for (const std::string& text : well_formed(GetParam())) {
    check_every_cut(format_of(GetParam()), text, OutputEnd::kFinished);
    for (int round = 0; round < 120 && !HasFailure(); ++round) {
      const OutputFormat format = format_of(GetParam(), static_cast<OutputStart>(round % 3));
      check_every_cut(format, mutated(text, random), static_cast<OutputEnd>(round % 2));
    }
  }
}

TEST_P(Streaming, NeverCallsAPartOfACallComplete) {
  const OutputFormat format = format_of(GetParam());
  for (const std::string& text : well_formed(GetParam())) {
    const ParsedOutput whole = parse_pieces(format, {text}, OutputEnd::kFinished);
    ASSERT_FALSE(whole.calls.empty());
    for (std::size_t length = 0; length < text.size(); ++length) {
      const std::string_view start = std::string_view(text).substr(0, length);
      SCOPED_TRACE(start);
      const ParsedOutput cut = parse_pieces(format, bytes_of(start), OutputEnd::kCutOff);
      check_result(cut, start, OutputEnd::kCutOff);
      for (std::size_t call = 0; call < cut.calls.size(); ++call) {
        EXPECT_TRUE(cut.statuses[call] == CallStatus::kCutOff ||
                    cut.calls[call] == whole.calls[call]);
      }
    }
  }
}

}  // namespace
}  // namespace cairn
