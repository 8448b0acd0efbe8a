#include <gmock/gmock.h>
#include <llama-cpp.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <random>

#include "base/error.h"
#include "support/generated_vocabulary.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/matcher.h"
#include "text/grammar/regex_graph.h"
#include "text/sampling_options.h"
#include "text/tokenizer.h"

namespace cairn {
namespace {

using testing::HasSubstr;
using Json = nlohmann::ordered_json;

constexpr Token kTurnEnd = 258;

// With words of every length, so that each shelf of the trie has some.
const Tokenizer& tokenizer() {
  static const Tokenizer shared = [] {
    Metadata metadata;
    add_generated_vocabulary(metadata, 2000);
    std::vector<std::string> tokens = metadata.texts("tokenizer.ggml.tokens");
    std::mt19937 random(1);
    std::set<std::string> known(tokens.begin(), tokens.end());
    for (std::size_t id = 300; id < tokens.size(); ++id) {
      std::string word(2 + random() % 28, 'a');
      std::ranges::generate(word, [&] { return "aaabbc1,\""[random() % (id % 2 == 0 ? 5 : 9)]; });
      tokens[id] = known.insert(word).second ? word : tokens[id];
    }
    metadata.set_texts("tokenizer.ggml.tokens", tokens);
    return Tokenizer(metadata);
  }();
  return shared;
}

std::vector<Token> allowed(GrammarMatcher& matcher) {
  const std::vector<float> masked = matcher.mask(std::vector<float>(tokenizer().size()));
  std::vector<Token> tokens;
  for (Token token = 0; std::cmp_less(token, masked.size()); ++token) {
    tokens.insert(tokens.end(), masked[token] == 0 ? 1 : 0, token);
  }
  return tokens;
}

bool matches(const std::string& grammar, std::string_view text) {
  GrammarMatcher matcher(grammar, tokenizer());
  for (const unsigned char byte : text) {
    if (!matcher.allows(byte)) {
      return false;
    }
    matcher.accept(byte);
  }
  return matcher.is_complete();
}

std::string complaint(const std::string& grammar, std::string_view text = "") {
  try {
    matches(grammar, text);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

std::string grammar_of(const std::string& schema) {
  SamplingOptions options;
  options.set_json_schema(Json::parse(schema));
  return options.grammar;
}

TEST(Grammar, MasksAgreeWithLibllamaOnRandomWalks) {
  std::mt19937 random(2);
  for (const char* grammar :
       {R"(root ::= [ab]{3,40} "," [a-c]{0,9})", R"(root ::= ("\"" [^"]{2,13} "\"" ","?){2,4})",
        R"(root ::= ("a" | "aa" | "b"){2,4} "c"+)", R"(root ::= [ab]{26,31} "c")",
        R"(root ::= ("a"? "b"?){3} [c1]{8,} .)",
        "root ::= x # A comment.\r\nx ::= \"a\" x \"b\" |\n  ([c,] | \"\\x31\")*",
        R"(root ::= <think> !</think>{0,5} <[260]> "a"{2}{3})", R"(root ::= [a-b] root)"}) {
    for (int walk = 0; walk < 2; ++walk) {
      GrammarMatcher matcher(grammar, tokenizer());
      const llama_sampler_ptr oracle(
          llama_sampler_init_grammar(tokenizer().vocabulary(), grammar, "root"));
      ASSERT_TRUE(oracle) << grammar;
      for (int step = 0; step < 10; ++step) {
        // libllama takes malformed UTF-8, and a control token's name as text.
        const auto differs = [](Token id) { return id >= 128 && id <= 257; };
        std::vector<llama_token_data> all;
        for (Token id = 0; std::cmp_less(id, tokenizer().size()); ++id) {
          all.insert(all.end(), differs(id) ? 0 : 1, {id, 0, 0});
        }
        llama_token_data_array array{all.data(), all.size(), -1, false};
        llama_sampler_apply(oracle.get(), &array);
        std::vector<Token> expected;
        for (const llama_token_data& each : all) {
          ASSERT_EQ(matcher.allows(each.id), each.logit == 0) << grammar << " " << each.id;
          expected.insert(expected.end(), each.logit == 0 ? 1 : 0, each.id);
        }
        std::vector<Token> tokens = allowed(matcher);
        std::erase_if(tokens, differs);
        ASSERT_EQ(tokens, expected) << grammar;
        std::erase(tokens, kTurnEnd);
        if (tokens.empty()) {
          break;
        }
        const Token token = tokens[random() % tokens.size()];
        matcher.accept(token);
        llama_sampler_accept(oracle.get(), token);
      }
    }
  }
}

TEST(Grammar, TakesOnlyWellFormedUtf8) {
  for (const char* text : {"\x7F", "\u0080", "\u07FF", "\u0800", "\uD7FF", "\U0010FFFF"}) {
    EXPECT_TRUE(matches("root ::= .", text));
  }
  for (const char* text :
       {"\x80", "\xC0\xAF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_FALSE(matches("root ::= .", text));
  }
  EXPECT_TRUE(matches("root ::= [ぁ-ゟ]", "ゟ"));
  EXPECT_FALSE(matches("root ::= [ぁ-ゟ]", "゠"));
}

TEST(Grammar, ALongCountIsExactAndKeepsItsMasks) {
  GrammarMatcher matcher(grammar_of(R"({"maxItems": 100000, "items": {"maxItems": 100000, "items":
                     {"maxLength": 524288}}})"),
                         tokenizer());
  for (const char byte : std::string("[[\"")) {
    matcher.accept(byte);
  }
  const std::vector<Token> first = allowed(matcher);
  const std::size_t visited = matcher.visited_nodes();
  matcher.accept('a');
  EXPECT_EQ(allowed(matcher), first);
  EXPECT_LT(matcher.visited_nodes() - visited, visited / 4);
  for (int count = 0; count < 20000; ++count) {
    matcher.accept('a');
  }
  EXPECT_EQ(allowed(matcher), first);
  const std::string exact = R"(root ::= "a"{20000})";
  EXPECT_TRUE(matches(exact, std::string(20000, 'a')));
  EXPECT_FALSE(matches(exact, std::string(19999, 'a')));
}

TEST(Grammar, NamesWhatIsWrong) {
  for (const char* space : {"\" \"*", "[ ]?", "\"\"", ".{0,2}", "(\"a\" | )", "b+\nb ::= \"b\"?"}) {
    EXPECT_THAT(complaint(std::string("root ::= \"1\" | (space root) \"+\"\nspace ::= ") + space),
                HasSubstr("'root' can begin with itself"));
  }
  EXPECT_THAT(complaint("root ::= \"a\"{3,1}"), HasSubstr("smaller number first"));
  EXPECT_THAT(complaint("root ::= x\n\ny ::= \"a"), HasSubstr("line 3"));
  EXPECT_THAT(complaint("root ::= x"), HasSubstr("lacks the rule 'x'"));
  EXPECT_THAT(complaint("root ::= " + std::string(5000, '(')), HasSubstr("nests brackets"));
  EXPECT_THAT(complaint(R"(root ::= "a" root "b" | "a" root "c" | "")", std::string(60, 'a')),
              HasSubstr("too many ways"));
  EXPECT_THAT(complaint(R"(root ::= "a" root "b" | "")", std::string(5000, 'a')),
              HasSubstr("rules deep"));
}

TEST(JsonSchema, TakesValidValuesAndRefusesOthers) {
  struct Case {
    std::string schema;
    std::vector<std::string> valid;
    std::vector<std::string> invalid;
  };
  const std::vector<Case> cases = {
      {"{}", {R"({"a": [1, -2.5e3, null], "b": {}})", "[\n  true\n]"}, {"[1,]", "01", "[  ]"}},
      {R"({"minLength": 2, "maxLength": 2})",
       {R"("é\n")", R"("\ud83d\ude00a")"},
       {R"("\ud83d\ude00")", R"("abc")", R"("\ud83da")"}},
      {R"({"exclusiveMinimum": 0.1, "maximum": 12.5})",
       {"0.11", "1", "12.5", "12.50", "9.999"},
       {"0.1", "0.10000000000000000001", "12.51", "13", "-1", "1."}},
      {R"({"pattern": "^[a-z]+-\\d+$", "maxLength": 4})",
       {R"("ab-1")", R"("a-12")"},
       {R"("ab-12")"}},
      {R"({"pattern": "b\"c"})", {R"("ab\"cd")"}, {R"("abcd")"}},
      {R"({"format": "date"})", {R"("2000-02-29")"}, {R"("1900-02-29")", R"("2023-04-31")"}},
      {R"({"format": "uri"})", {R"("https://a.b:80/c?d=%20#e")"}, {R"("a b")"}},
      {R"({"properties": {"a": {"type": "null"}, "b": false}, "additionalProperties": true})",
       {R"({"a": null, "ab": 1})", R"({"c": 1})", "{}"},
       {R"({"a": 1})", R"({"b": 1})", R"({"\u0061": 1})"}},
      {R"({"prefixItems": [{"const": 1}], "items": {"enum": ["x", {"k": [2]}]}, "maxItems": 3})",
       {"[]", "[1]", R"([1, "x", {"k": [2]}])"},
       {R"(["x"])", R"([1,"x","x","x"])"}},
      {R"({"properties": {"next": {"$ref": "#"}, "n": {"enum": [1, 5], "minimum": 2}}})",
       {R"({"next": {"next": {}, "n": 5}})"},
       {R"({"next": {"n": 1}})"}}};
  for (const auto& [schema, valid, invalid] : cases) {
    const std::string grammar = grammar_of(schema);
    for (const std::string& text : valid) {
      EXPECT_TRUE(matches(grammar, text)) << schema << text;
    }
    for (const std::string& text : invalid) {
      EXPECT_FALSE(matches(grammar, text)) << schema << text;
    }
  }
}

TEST(JsonSchema, IntegerBoundsAreExact) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 12; ++trial) {
    const int low = static_cast<int>(random() % 240) - 120;
    const int high = low + 1 + static_cast<int>(random() % 120);
    const std::string grammar = grammar_of(
        Json{{"type", "integer"}, {"minimum", low - 0.5}, {"exclusiveMaximum", high}}.dump());
    for (int number = -125; number < 245; ++number) {
      ASSERT_EQ(matches(grammar, std::to_string(number)), number >= low && number < high) << number;
    }
  }
}

TEST(JsonSchema, ReportsWhatItDoesNotEnforce) {
  std::string grammar;
  const Json schema = Json::parse(R"json({"title": "t", "properties": {
      "a/b": {"uniqueItems": true}, "c": {"pattern": "(?=a)"}, "d": {"$ref": "other.json"},
      "e": {"oneOf": [{"type": "number"}, {"type": "integer"}]},
      "f": {"oneOf": [{"type": "null"}, {"type": "integer"}]}}})json");
  EXPECT_THAT(append_schema_rules(grammar, "root", schema),
              testing::ElementsAre("/properties/a~1b/uniqueItems", "/properties/c/pattern",
                                   "/properties/d/$ref", "/properties/e/oneOf"));
}

TEST(RegexGraph, SharesASetOfCharactersBetweenRounds) {
  const Regex regex = parse_regex("^[ace]{2}$").value_or(Regex());
  const RegexGraph graph = RegexGraph::of(regex).value_or(RegexGraph());
  const RegexGraph::Edge* first = graph.exits({graph.start()}).edges.at(0);
  EXPECT_EQ(graph.exits({first->target}).edges.at(0)->points, first->points);
}

TEST(JsonSchema, RefusesWhatIsMalformedUnsatisfiableOrExplosive) {
  Json explosive;
  for (int index = 0; index < 40; ++index) {
    explosive["allOf"].push_back({{"anyOf", {{{"minimum", index}}, {{"maximum", index}}}}});
  }
  for (const std::string& schema : std::vector<std::string>{
           R"({"$ref": "#"})", R"({"$ref": "#/none"})", R"({"type": "text"})", R"({"enum": []})",
           R"({"minimum": 2, "maximum": 1})", explosive.dump(),
           R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})"}) {
    EXPECT_THROW(grammar_of(schema), Error) << schema;
  }
}

}  // namespace
}  // namespace cairn
