#include <fmt/format.h>
#include <gmock/gmock.h>

#include "chat/output/parsing.h"

namespace cairn {
namespace {

using enum CallStatus;
using enum ToolForm;
using testing::ElementsAre;

ParsedOutput parse(ToolForm form, const std::string& text, OutputEnd end = OutputEnd::kFinished,
                   OutputStart start = OutputStart::kMayReason) {
  const ParsedOutput whole = parse_pieces(format_of(form, start), {text}, end);
  EXPECT_EQ(parse_pieces(format_of(form, start), bytes_of(text), end), whole) << text;
  return whole;
}

ParsedOutput said(std::string content, std::string reasoning = "") {
  return {std::move(reasoning), std::move(content), {}, {}};
}

ParsedOutput edits(const std::string& arguments, CallStatus status = kComplete) {
  return {"", "", {{"", "edit", arguments}}, {status}};
}

std::string tagged(const std::string& body) {
  return "<tool_call>\n" + body + "\n</tool_call>";
}

std::string parameter(const std::string& key, const std::string& value) {
  return "<parameter=" + key + ">\n" + value + "\n</parameter>\n";
}

std::string xml_edit(const std::string& parameters) {
  return tagged("<function=edit>\n" + parameters + "</function>");
}

// A call to edit with one string.
std::string call_in(ToolForm form, const std::string& path = "é") {
  const std::string arguments = R"({"path": ")" + path + "\"}";
  return form == kXml     ? xml_edit(parameter("path", path))
         : form == kLlama ? R"({"name": "edit", "parameters": )" + arguments + "}"
                          : tagged(R"({"name": "edit", "arguments": )" + arguments + "}");
}

class EveryForm : public testing::TestWithParam<ToolForm> {};
INSTANTIATE_TEST_SUITE_P(OutputParser, EveryForm, testing::Values(kJson, kXml, kLlama, kGeneric));

TEST_P(EveryForm, ReadsReasoningAndParallelCalls) {
  const ToolForm form = GetParam();
  const std::string text =
      "<think>\nHm.\n</think>\n\n" + call_in(form, "a") + "\n" + call_in(form, "b") + "\n";
  const ParsedOutput expected{"Hm.",
                              "",
                              {{"", "edit", R"({"path": "a"})"}, {"", "edit", R"({"path": "b"})"}},
                              {kComplete, kComplete}};
  EXPECT_EQ(parse(form, text), expected);
}

TEST_P(EveryForm, SendsTheNameAndArgumentsBeforeTheCallEnds) {
  const std::string text = call_in(GetParam(), std::string(1000, 'x'));
  OutputParser parser(format_of(GetParam()));
  const OutputEvents events = parser.append(text.substr(0, text.find('x') + 500));
  ASSERT_EQ(events.size(), 2);
  EXPECT_EQ(events[0].text, "edit");
  EXPECT_EQ(events[1].text, R"({"path": ")" + std::string(500, 'x'));
}

TEST_P(EveryForm, MarksACallThatTheLimitCutsOff) {
  const std::string text = call_in(GetParam(), "abcdefgh");
  EXPECT_EQ(parse(GetParam(), text.substr(0, text.find("gh")), OutputEnd::kCutOff),
            edits(R"({"path": "abcdef)", kCutOff));
  EXPECT_EQ(parse(GetParam(), text.substr(0, text.find("gh"))),
            edits(R"({"path": "abcdef)", kMalformed));
  EXPECT_EQ(parse(GetParam(), text, OutputEnd::kCutOff), edits(R"({"path": "abcdefgh"})"));
}

TEST_P(EveryForm, PromotesACallThatEndsUnclosedReasoning) {
  const std::string lead = GetParam() == kLlama ? "<|python_tag|>" : "";
  const std::string call = lead + call_in(GetParam());
  ParsedOutput expected = edits(R"({"path": "é"})");
  expected.reasoning = "Like " + call + " here.";
  EXPECT_EQ(parse(GetParam(), "<think>" + expected.reasoning + "\n\n" + call + "\n"), expected);
  EXPECT_EQ(parse(GetParam(), "<think>So " + call, OutputEnd::kCutOff), said("", "So " + call));
  const std::string broken = call.substr(0, call.find("é"));
  EXPECT_THAT(parse(GetParam(), "<think>So " + broken).calls, testing::IsEmpty());
}

TEST_P(EveryForm, LeavesQuotedCallsAsText) {
  const std::string call = call_in(GetParam());
  EXPECT_EQ(parse(GetParam(), "<think>" + call + "</think>No."), said("No.", call));
  for (const char* text :
       {"Use <tool_call> for that.", "<tool_call>", "<tool_call>{\"a\": 1}</tool_call>",
        "`<tool_call>{\"name\": \"edit\"}`", "a <function=other> b", " a <\n"}) {
    EXPECT_EQ(parse(GetParam(), text), said(text));
  }
  EXPECT_EQ(parse(kNone, call), said(call));
}

TEST_P(EveryForm, TakesOneCallWhenCallsMayNotBeParallel) {
  OutputFormat format = format_of(GetParam());
  format.parallel_calls = false;
  const std::string call = call_in(GetParam());
  ParsedOutput expected = edits(R"({"path": "é"})");
  expected.content = call;
  EXPECT_EQ(parse_pieces(format, {call, call}, OutputEnd::kFinished), expected);
}

TEST(OutputParser, SeparatesReasoningOnlyAtTheStart) {
  const auto from = [](OutputStart start, const char* text) {
    return parse(kJson, text, OutputEnd::kFinished, start);
  };
  EXPECT_EQ(from(OutputStart::kInReasoning, "a\n\nb\n</think>\n\n  c\n"), said("  c\n", "a\n\nb"));
  EXPECT_EQ(from(OutputStart::kInReasoning, "<think>a</think>b</think>"), said("b</think>", "a"));
  EXPECT_EQ(from(OutputStart::kInReasoning, "a</thi"), said("", "a</thi"));
  EXPECT_EQ(from(OutputStart::kInAnswer, "<think>a</think>"), said("<think>a</think>"));
  for (const char* text : {"Done.<think>", "a</think>b", "\n<thin", " \n"}) {
    EXPECT_EQ(from(OutputStart::kMayReason, text), said(text));
  }
}

TEST(OutputParser, RepairsBytesThatAreNoCharacter) {
  EXPECT_EQ(parse(kJson, "a\xFF😀\xF0\x9F"), said("a\uFFFD😀\uFFFD"));
}

TEST(OutputParser, KeepsTextAroundCalls) {
  ParsedOutput expected = edits(R"({"path": "é"})");
  expected.content = "Before <tool_call>\n\nAfter";
  EXPECT_EQ(parse(kJson, "Before <tool_call>\n\n" + call_in(kJson) + "\nAfter"), expected);
}

TEST(JsonForm, AcceptsWhatModelsWriteInstead) {
  for (const char* body : {R"({"arguments": {"a": "}"}, "name": "edit"})",
                           R"({"type":"function","name":"edit","parameters":{"a": "}"}})",
                           R"({"name": "edit", "arguments": "{\"a\": \"}\"}"})",
                           R"({"name": "edit", "arguments": {"a": "}"})",
                           R"({"name": "edit", "arguments": {"a": "}"}}})"}) {
    EXPECT_EQ(parse(kJson, tagged(body)), edits(R"({"a": "}"})")) << body;
  }
  EXPECT_EQ(parse(kJson, tagged(R"({"name": "edit"})")), edits("{}"));
  EXPECT_EQ(parse(kJson, call_in(kJson, "a\n</tool_call>")),
            edits(R"({"path": "a\n</tool_call>"})"));
}

TEST(JsonForm, MarksBrokenArgumentsAndKeepsThem) {
  EXPECT_EQ(parse(kJson, tagged(R"({"name": "edit", "arguments": {'a': 1}})")),
            edits("{'a': 1}", kMalformed));
  EXPECT_EQ(parse(kJson, tagged(R"({"name": "edit", "arguments": {"a": [1)")),
            edits("{\"a\": [1\n", kMalformed));
}

TEST(JsonForm, PassesOnAnUnknownToolSoThatTheClientCanCorrectTheModel) {
  EXPECT_THAT(parse(kJson, tagged(R"({"name": "other"})")).calls,
              ElementsAre(ToolCall{"", "other", "{}"}));
}

TEST(LlamaForm, TellsAnAnswerInJsonFromACall) {
  for (const char* text : {R"({"name": "Ada", "parameters": {}})", R"({"name": "edit", "age": 3})",
                           R"({"name": "edit"})", R"(Write {"name": "edit", "parameters": {}})"}) {
    EXPECT_EQ(parse(kLlama, text), said(text));
  }
  const ParsedOutput two =
      parse(kLlama, "<|python_tag|>" + call_in(kLlama) + "; " + call_in(kLlama));
  EXPECT_EQ(two.calls.size(), 2);
  EXPECT_EQ(two.content, "");
}

TEST(XmlForm, TypesValuesByTheSchema) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"old", "  pass\n", R"("  pass\n")"},
      {"old", "\n\t\"a\\\r", R"("\n\t\"a\\\r")"},
      {"old", "", R"("")"},
      {"old", "12", R"("12")"},
      {"old", "null", R"("null")"},
      {"old", "{}", R"("{}")"},
      {"old", "a</parameter> b\n</parameter>", R"("a</parameter> b\n</parameter>")"},
      {"mode", "1", R"("1")"},
      {"count", " 12 ", "12"},
      {"count", "many", R"("many")"},
      {"all", "True", "true"},
      {"all", "false", "false"},
      {"note", "None", "null"},
      {"note", "None at all", R"("None at all")"},
      {"lines", R"([1, {"a": "<"}])", R"([1, {"a": "<"}])"},
      {"either", R"({"a": 1})", R"({"a": 1})"},
      {"either", "{a, b, c}", R"("{a, b, c}")"},
      {"loop", "1.5", "1.5"},
      {"unlisted", "1 apple", R"("1 apple")"}};
  for (const auto& [key, text, json] : cases) {
    EXPECT_EQ(parse(kXml, xml_edit(parameter(key, text) + parameter("path", "p"))),
              edits(fmt::format(R"({{"{}": {}, "path": "p"}})", key, json)));
  }
}

TEST(XmlForm, StreamsAnArray) {
  OutputParser parser(format_of(kXml));
  parser.append("<tool_call>\n<function=edit>\n<parameter=lines>\n[1, 2");
  EXPECT_EQ(parser.output().calls.at(0).arguments, R"({"lines": [1, 2)");
}

TEST(XmlForm, AcceptsMissingTags) {
  for (const char* text :
       {"<function=edit><parameter=path>a</parameter></function>",
        "<tool_call>\n<function=edit>\n<parameter=path>\na\n</function>\n</tool_call>",
        "<tool_call>\n<function=edit>\n<parameter=path>\na\n</parameter>\n</tool_call>",
        "<tool_call>\n<function=edit>\n<parameter=path>\na\n</parameter>"}) {
    EXPECT_EQ(parse(kXml, text), edits(R"({"path": "a"})")) << text;
  }
  EXPECT_EQ(parse(kXml, xml_edit("")), edits("{}"));
}

}  // namespace
}  // namespace cairn
