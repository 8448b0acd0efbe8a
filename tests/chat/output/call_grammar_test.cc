#include "chat/output/call_grammar.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "support/generated_vocabulary.h"
#include "text/grammar/matcher.h"
#include "text/tokenizer.h"

namespace cairn {
namespace {

using Choice = ToolChoice::Kind;

bool matches(const CallGrammar& grammar, const std::string& text) {
  static const Tokenizer tokenizer = [] {
    Metadata metadata;
    add_generated_vocabulary(metadata, 300);
    return Tokenizer(metadata);
  }();
  GrammarMatcher matcher(grammar.rules, tokenizer);
  for (const Token token : tokenizer.encode(MarkedText::from_request(text))) {
    if (!matcher.allows(token)) {
      return false;
    }
    matcher.accept(token);
  }
  return matcher.is_complete();
}

class CallGrammarTest : public testing::TestWithParam<ToolForm> {
 protected:
  CallGrammar grammar(const ToolChoice& choice, bool parallel = true) const {
    const ToolDefinition edit{"edit", "", R"({"type": "object", "required": ["old", "count"],
        "properties": {"old": {"type": "string"}, "count": {"type": "integer"}}})"};
    const ToolDefinition odd{"odd", "", R"({"properties": {"a": {"type": "no type"}}})"};
    return call_grammar(
        {.tool_form = GetParam(), .tools = {edit, {"clock"}, odd}, .parallel_calls = parallel},
        choice);
  }

  std::string call(const std::string& name, const std::string& json, const std::string& xml) const {
    if (GetParam() == ToolForm::kXml) {
      return "<tool_call>\n<function=" + name + ">\n" + xml + "</function>\n</tool_call>";
    }
    const std::string head = R"({"name": ")" + name;
    return GetParam() == ToolForm::kLlama
               ? head + R"(", "parameters": )" + json + "}"
               : "<tool_call>\n" + head + R"(", "arguments": )" + json + "}\n</tool_call>";
  }

  std::string edit(const std::string& count = "1") const {
    return call(
        "edit", R"({"old": "<<b></p", "count": )" + count + "}",
        "<parameter=old>\n<<b></p\n</parameter>\n<parameter=count>\n" + count + "\n</parameter>\n");
  }

  std::string clock() const { return call("clock", "{}", ""); }
};

INSTANTIATE_TEST_SUITE_P(Forms, CallGrammarTest,
                         testing::Values(ToolForm::kJson, ToolForm::kXml, ToolForm::kLlama,
                                         ToolForm::kGeneric));

TEST_P(CallGrammarTest, RequiresACallThatFitsItsSchema) {
  const CallGrammar required = grammar({Choice::kRequired});
  EXPECT_TRUE(matches(required, edit()));
  EXPECT_TRUE(matches(required, clock()));
  EXPECT_EQ(matches(required, edit() + "\n" + clock()), GetParam() != ToolForm::kLlama);
  for (const std::string& text :
       {std::string("No."), edit("1.5"), call("edit", "{}", ""), call("other", "{}", "")}) {
    EXPECT_FALSE(matches(required, text)) << text;
  }
}

TEST_P(CallGrammarTest, AllowsOnlyTheNamedTool) {
  const CallGrammar named = grammar({Choice::kNamed, "edit"});
  EXPECT_TRUE(matches(named, edit()));
  EXPECT_FALSE(matches(named, clock()));
  EXPECT_THROW(grammar({Choice::kNamed, "other"}), Error);
}

TEST_P(CallGrammarTest, AllowsTextOrOneCallWhenCallsMayNotBeParallel) {
  const CallGrammar single = grammar({Choice::kAuto}, false);
  EXPECT_TRUE(matches(single, "a <<b> <tool {\"n"));
  EXPECT_TRUE(matches(single, edit()));
  EXPECT_FALSE(matches(single, edit() + "\n" + clock()));
  EXPECT_EQ(grammar({Choice::kAuto}).rules, "");
}

TEST_P(CallGrammarTest, ReportsASchemaThatItCannotEnforce) {
  EXPECT_TRUE(grammar({Choice::kNamed, "edit"}).unenforced.empty());
  EXPECT_TRUE(grammar({Choice::kNamed, "odd"}).unenforced.at(0).starts_with("odd#"));
}

CallGrammar xml_grammar(const std::string& schema) {
  return call_grammar({.tool_form = ToolForm::kXml, .tools = {{"f", "", schema}}},
                      {Choice::kRequired});
}

TEST(XmlCallGrammarTest, TakesAnyParameterWhereTheSchemaDoesNotListThemAll) {
  const std::string call =
      "<tool_call>\n<function=f>\n<parameter=b>\n1\n</parameter>\n</function>\n</tool_call>";
  const std::map<std::string, std::vector<std::string>> unenforced = {
      {R"({"type": "object"})", {}},
      {R"({"additionalProperties": {"type": "integer"}})", {"f#/additionalProperties"}},
      {R"({"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"b": {}}}}})", {"f#/$ref"}},
      {R"({"properties": {"a": {}}, "additionalProperties": true})", {"f#/properties"}},
      {R"({"properties": {}, "required": ["b"]})", {"f#/required"}}};
  for (const auto& [schema, keywords] : unenforced) {
    EXPECT_TRUE(matches(xml_grammar(schema), call)) << schema;
    EXPECT_EQ(xml_grammar(schema).unenforced, keywords) << schema;
  }
  for (const char* closed :
       {"{}", R"({"properties": {"a": {}}})", R"({"additionalProperties": false})"}) {
    EXPECT_FALSE(matches(xml_grammar(closed), call)) << closed;
  }
}

TEST(XmlCallGrammarTest, LeavesOutParametersAndValuesThatItCannotWrite) {
  const auto call_with = [](const std::string& name, const std::string& value) {
    return "<tool_call>\n<function=f>\n<parameter=" + name + ">\n" + value +
           "\n</parameter>\n</function>\n</tool_call>";
  };
  const CallGrammar optional =
      xml_grammar(R"({"properties": {"a>": {}, "b\u0000": {}, "c": {"enum": ["\u0000", "x"]}}})");
  EXPECT_EQ(optional.rules, xml_grammar(R"({"properties": {"c": {"enum": ["x"]}}})").rules);
  EXPECT_TRUE(optional.unenforced.empty());

  const CallGrammar no_value = xml_grammar(R"({"properties": {"c": {"enum": ["\u0000"]}}})");
  EXPECT_TRUE(matches(no_value, call_with("c", "x")));
  EXPECT_THAT(no_value.unenforced, testing::ElementsAre("f#/properties/c/enum"));

  const CallGrammar no_name =
      xml_grammar(R"({"properties": {"b\u0000": {}}, "required": ["b\u0000"]})");
  EXPECT_TRUE(matches(no_name, call_with("b", "x")));
  EXPECT_THAT(no_name.unenforced, testing::Contains("f#/required"));
}

TEST(CallGrammarNamesTest, RefusesOnlyANameThatTheFormCannotSpell) {
  const auto forced = [](ToolForm form, const std::string& name) {
    return call_grammar({.tool_form = form, .tools = {{name}}}, {Choice::kRequired});
  };
  const std::string zero("a\0b", 3);
  const std::map<ToolForm, std::vector<std::string>> refused = {
      {ToolForm::kXml, {zero, "a<b", "a>b", "a\nb"}},
      {ToolForm::kGemma, {zero, "a<b", "a{b", "a\nb", " a", "a\t"}}};
  for (const auto& entry : refused) {
    for (const std::string& name : entry.second) {
      EXPECT_THAT([&] { forced(entry.first, name); },
                  testing::ThrowsMessage<Error>(testing::HasSubstr("cannot spell")))
          << name;
    }
    EXPECT_NO_THROW(forced(entry.first, "é.b: c"));
  }
  EXPECT_TRUE(matches(forced(ToolForm::kLlama, zero), R"({"name": "a\u0000b", "parameters": {}})"));
}

CallGrammar gemma_grammar(const std::string& schema, Choice choice = Choice::kRequired) {
  return call_grammar({.tool_form = ToolForm::kGemma,
                       .tools = {{"f", "", schema}},
                       .parallel_calls = choice == Choice::kRequired},
                      {choice});
}

// A tilde stands for the mark around a string.
std::string gemma_call(std::string_view arguments) {
  std::string call = "<|tool_call>call:f{";
  for (const char c : arguments) {
    call += c == '~' ? kGemmaQuote : std::string_view(&c, 1);
  }
  return call + "}<tool_call|>";
}

TEST(GemmaCallGrammarTest, HoldsArgumentsToTheirSchemaInSortedOrder) {
  const CallGrammar grammar = gemma_grammar(R"({"required": ["text"], "properties": {
      "text": {"type": "string"}, "Mode": {"enum": ["a\"", 1]}, "x:y": {"type": "null"},
      "id": {"type": "string", "pattern": "^a.*$", "maxLength": 12},
      "list": {"type": "array", "items": {"additionalProperties": {"type": "integer"}}}}})");
  EXPECT_TRUE(grammar.unenforced.empty());
  for (const char* good : {"text:~~", "text:~\"\n\\ <<|\"| <|\"~", "Mode:~a\"~,text:~~,~x:y~:null",
                           "id:~ab~,list:[{k:1,l:2},{}],Mode:1,text:~é~"}) {
    EXPECT_TRUE(matches(grammar, gemma_call(good))) << good;
  }
  for (const char* bad :
       {"", "text:1", "text:\"a\"", "text:~a~b~", "text:~~,Mode:1", "Mode:~b~,text:~~",
        "id:~b~,text:~~", "id:~a~~,text:~~", "id:~a123456789012~,text:~~", "list:[{k:~~}],text:~~",
        "list:[{:1}],text:~~", "other:1,text:~~"}) {
    EXPECT_FALSE(matches(grammar, gemma_call(bad))) << bad;
  }
}

TEST(GemmaCallGrammarTest, ReportsASchemaThatNeedsTextItCannotWrite) {
  for (const char* schema :
       {R"({"required": ["\u0000"]})",
        R"({"required": ["a"], "properties": {"a": {"const": "<|\"|>"}}})",
        R"({"required": ["a"], "properties": {"a": {"pattern": "^\u0000$"}}})"}) {
    EXPECT_EQ(gemma_grammar(schema).unenforced, std::vector<std::string>{"f#"}) << schema;
  }
}

TEST(GemmaCallGrammarTest, CountsCalls) {
  const std::string call = gemma_call("");
  EXPECT_TRUE(matches(gemma_grammar(""), call + call));
  EXPECT_FALSE(matches(gemma_grammar(""), "No."));
  EXPECT_TRUE(matches(gemma_grammar("", Choice::kAuto), "So <|tool " + call));
  EXPECT_FALSE(matches(gemma_grammar("", Choice::kAuto), call + call));
}

TEST(GemmaCallGrammarTest, ReportsALengthThatItCannotCount) {
  const CallGrammar grammar = gemma_grammar(R"({"properties": {"a": {"maxLength": 100000}}})");
  EXPECT_EQ(grammar.unenforced, std::vector<std::string>{"f#/properties/a/maxLength"});
  EXPECT_FALSE(matches(grammar, gemma_call("a:~a~b~")));
}

}  // namespace
}  // namespace cairn
