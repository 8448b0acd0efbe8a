#include "chat/output/parsing.h"

namespace cairn {
namespace {

// A tilde stands for the mark around a string.
ParsedOutput parse(std::string_view sketch, OutputEnd end = OutputEnd::kFinished) {
  std::string text;
  for (const char c : sketch) {
    text += c == '~' ? kGemmaQuote : std::string_view(&c, 1);
  }
  return parse_pieces(format_of(ToolForm::kGemma), bytes_of(text), end);
}

ParsedOutput one_call(const std::string& arguments, CallStatus status = CallStatus::kComplete) {
  return {"", "", {{"", "edit", arguments}}, {status}};
}

TEST(GemmaCallReaderTest, RewritesArgumentsAsJson) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{}", "{}"},
      {"", "{}"},
      {"{a:~ \"é\\\n}<tool_call|>~}", R"({"a": " \"é\\\n}<tool_call|>"})"},
      {"{a:-1.5e3,b:true,c:None,d:~1~}", R"({"a": -1.5e3, "b": true, "c": null, "d": "1"})"},
      {"{a:[[],{b:[~x~,2]}]}", R"({"a": [[], {"b": ["x", 2]}]})"},
      {"{ a b : 1 ,\n~c:~: two words, }", R"({"a b": 1, "c:": "two words"})"},
      {R"({"a": "x,\"\\\n"})", R"({"a": "x,\"\\\n"})"},
      {"{a:{b:[1", R"({"a": {"b": [1]}})"}};
  for (const auto& [written, json] : cases) {
    EXPECT_EQ(parse("<|tool_call>call:edit" + written + "<tool_call|>"), one_call(json)) << written;
  }
}

TEST(GemmaCallReaderTest, SplitsContentFromParallelCalls) {
  const ParsedOutput output =
      parse("Now.\n<|tool_call>call:edit{a:1}<tool_call|><|tool_call>call:clock{}");
  EXPECT_EQ(output.content, "Now.\n");
  EXPECT_EQ(output.calls,
            (std::vector<ToolCall>{{"", "edit", R"({"a": 1})"}, {"", "clock", "{}"}}));
}

TEST(GemmaCallReaderTest, KeepsWhatIsBrokenOrCutOff) {
  EXPECT_EQ(parse("<|tool_call>call:edit{a:~x~y~}<tool_call|>"),
            one_call(R"({"a": "x"y<|"|>})", CallStatus::kMalformed));
  EXPECT_EQ(parse("<|tool_call>call:edit{a:~x", OutputEnd::kCutOff),
            one_call(R"({"a": "x)", CallStatus::kCutOff));
  for (const char* text : {"<|tool_call> is a tag", "<|tool_call>call:ed", "<|tool_call>call:{}"}) {
    EXPECT_EQ(parse(text), (ParsedOutput{"", text, {}, {}}));
  }
}

}  // namespace
}  // namespace cairn
