// Small lists of tools that would take stack, memory or time out of all proportion.

#include <gmock/gmock.h>

#include "base/error.h"
#include "chat/output/argument_types.h"
#include "chat/output/call_grammar.h"

namespace cairn {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// `pattern` for each number below `count`, with commas between.
std::string numbered_list(std::string_view pattern, int count) {
  std::string list;
  for (int number = 0; number < count; ++number) {
    list += (number == 0 ? "" : ",") + fmt::format(fmt::runtime(pattern), number);
  }
  return list;
}

// `keywords` must hold in each of 2^`choices` combinations.
std::string in_many_combinations(const std::string& keywords, int choices) {
  return fmt::format(
      R"({{{}, "allOf": [{}]}})", keywords,
      numbered_list(R"({{"anyOf": [{{"minItems": 0}}, {{"maxItems": 9}}]}})", choices));
}

CallGrammar forced_grammar(std::vector<ToolDefinition> tools, ToolForm form = ToolForm::kJson,
                           const TagTokens& tokens = {}) {
  return call_grammar({.tool_form = form, .tools = std::move(tools)}, {ToolChoice::Kind::kRequired},
                      tokens);
}

TEST(CostlyTools, ANameMaySpellATagAnyNumberOfTimes) {
  const CallGrammar grammar =
      forced_grammar({{std::string(100'000, '~')}}, ToolForm::kXml, {{"~", 7}});
  EXPECT_EQ(std::ranges::count(grammar.rules, '~'), 100'000);
}

TEST(CostlyTools, ReportsDoNotRepeatLongNames) {
  const std::string name(100'000, 'n');
  const std::string schema =
      fmt::format(R"({{"properties": {{"{}": {{{}}}}}}})", name, numbered_list(R"("k{}": 1)", 20));
  for (const ToolForm form : {ToolForm::kJson, ToolForm::kXml}) {
    const CallGrammar grammar = forced_grammar({{name, "", schema}}, form);
    ASSERT_EQ(grammar.unenforced.size(), 20);
    EXPECT_LT(grammar.unenforced.front().size(), 2100);
    EXPECT_TRUE(grammar.unenforced.front().ends_with("nn.../k0"));
  }
}

TEST(CostlyTools, LongNamesAndValuesCountAsWork) {
  const std::string text(1 << 20, 'n');
  for (const std::string& keywords :
       {fmt::format(R"("properties": {{"{}": false}})", text),
        fmt::format(R"("type": ["null"], "enum": ["{}", null])", text)}) {
    EXPECT_THAT(forced_grammar({{"f", "", in_many_combinations(keywords, 9)}}).unenforced,
                ElementsAre("f#"));
  }
}

TEST(CostlyTools, ShareOneLimitOnWork) {
  const std::string keywords =
      fmt::format(R"("type": ["null"], "enum": ["{}", null])", std::string(1 << 20, 'n'));
  const ToolDefinition tool{"f", "", in_many_combinations(keywords, 9)};
  EXPECT_THAT([&] { forced_grammar(std::vector(6, tool)); },
              testing::ThrowsMessage<Error>(HasSubstr("too many combinations in all")));
}

TEST(CostlyTools, ReferencesAreFollowedOnlySoFar) {
  const auto types = types_of_arguments(
      fmt::format(R"({{"properties": {{{}, "plain": {{"type": "null"}}}}, "e": {{"enum": [{}]}}}})",
                  numbered_list(R"("p{}": {{"$ref": "#/e"}})", 300), numbered_list("{}", 5000)));
  EXPECT_FALSE(types.at("p0").string);
  EXPECT_TRUE(types.at("p299").string);
  EXPECT_FALSE(types.at("plain").string);
}

}  // namespace
}  // namespace cairn
