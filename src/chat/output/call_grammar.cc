#include "chat/output/call_grammar.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "chat/chat_json.h"
#include "chat/output/argument_types.h"
#include "chat/output/unread.h"
#include "text/grammar/grammar.h"
#include "text/grammar/json_schema.h"
#include "text/shortened_name.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

// Enough to pass over a few schemas that are too large.
constexpr std::size_t kMostToolsWork = 4 * kMostSchemaWork;

// What bare text and the list of parameters enforce of a schema, or need not.
constexpr std::array<std::string_view, 12> kHarmlessKeywords = {
    "type",    "title",    "description", "default", "examples",    "deprecated",
    "$schema", "$comment", "$id",         "$defs",   "definitions", "additionalProperties"};

std::string any_but(std::string_view characters) {
  std::string set;
  for (const char c : characters) {
    set += fmt::format("\\x{:02X}", c);
  }
  return "[^" + set + "]";
}

// Matches text that departs from `marker` before its end: part of it, and then a character that is
// neither its next nor one of `excluded`.
std::string departure_from(std::string_view marker, std::string_view excluded) {
  const std::string other = any_but(std::string(excluded) + marker.front());
  return marker.size() == 1 ? other
                            : fmt::format("({} | {} {})", other, gbnf_literal(marker.substr(0, 1)),
                                          departure_from(marker.substr(1), excluded));
}

// Matches a start of `marker`, neither empty nor whole.
std::string start_of(std::string_view marker) {
  const std::string first = gbnf_literal(marker.substr(0, 1));
  return marker.size() == 2 ? first : fmt::format("{} ({})?", first, start_of(marker.substr(1)));
}

// Matches any text that lacks `tag`, whose only '<' is its first character.
std::string text_without(std::string_view tag) {
  return fmt::format(R"(([^<] | ({0})* "<" {1})* ({0})*)", start_of(tag),
                     departure_from(tag.substr(1), "<"));
}

// Whether an object may have members that the schema's own `properties` do not list.
bool has_unlisted(const Json& schema) {
  for (const char* keyword : {"$ref", "allOf", "anyOf", "oneOf", "patternProperties"}) {
    if (schema.contains(keyword)) {
      return true;
    }
  }
  if (schema.contains("additionalProperties")) {
    return schema.at("additionalProperties") != false;
  }
  return !schema.empty() && !schema.contains("properties");
}

// Whether `text` can stand unescaped where one of `ends` would end it. No grammar yields a zero
// byte, so a rule that asked for one would be a dead end.
bool can_stand_bare(std::string_view text, std::string_view ends = "") {
  return text.find('\0') == std::string_view::npos &&
         text.find_first_of(ends) == std::string_view::npos;
}

// Whether a call in `form` can spell `name` so that it is read back the same.
bool can_name_a_call(ToolForm form, std::string_view name) {
  if (form == ToolForm::kGemma) {
    return can_stand_bare(name, kGemmaNameEnds) && without_outer_blanks(name) == name;
  }
  return form != ToolForm::kXml || can_stand_bare(name, kXmlNameEnds);
}

class GrammarWriter {
 public:
  GrammarWriter(ToolForm form, const TagTokens& tokens) : form_(form), tokens_(&tokens) {
    if (form == ToolForm::kGemma) {
      notation_ = {std::string(kGemmaQuote), literal(kGemmaQuote)};
    }
  }

  // Matches `text`, with each control token in it spelled out or as itself.
  std::string literal(std::string_view text) const {
    std::vector<std::string> parts;
    std::size_t plain = 0;
    const auto end_plain_text = [&](std::size_t end) {
      if (end > plain) {
        parts.push_back(gbnf_literal(text.substr(plain, end - plain)));
      }
    };
    for (std::size_t at = 0; at < text.size(); at = std::max(at + 1, plain)) {
      const auto tag = std::ranges::find_if(*tokens_, [&](const auto& entry) {
        return !entry.first.empty() && text.substr(at).starts_with(entry.first);
      });
      if (tag != tokens_->end()) {
        end_plain_text(at);
        parts.push_back(fmt::format("(<[{}]> | {})", tag->second, gbnf_literal(tag->first)));
        plain = at + tag->first.size();
      }
    }
    end_plain_text(text.size());
    return fmt::to_string(fmt::join(parts, " "));
  }

  void add_rule(std::string_view name, std::string_view body) {
    grammar_.rules += fmt::format("{} ::= {}\n", name, body);
  }

  // Returns the name of the rule for a call to `tool`.
  std::string add_call(const ToolDefinition& tool, std::size_t number) {
    if (!can_name_a_call(form_, tool.name)) {
      fail(ErrorCode::kInvalidArgument,
           "this model's calls cannot spell the tool's name {:?}; use letters, digits, '_' and '-'",
           tool.name.substr(0, 100));
    }
    tool_ = &tool;
    schema_ = parse_optional_object(tool.parameters, "a tool's schema");
    std::string rule = fmt::format("call{}", number);
    add_rule(rule, form_ == ToolForm::kXml     ? xml_call(rule)
                   : form_ == ToolForm::kGemma ? gemma_call(rule)
                                               : json_call(rule));
    return rule;
  }

  CallGrammar take() { return std::move(grammar_); }

 private:
  void report(std::string_view pointer) {
    grammar_.unenforced.push_back(fmt::format("{}#{}", shortened_name(tool_->name), pointer));
  }

  // One tool's odd schema must not fail every request that lists the tool.
  void add_value(const std::string& rule, const std::string& pointer, const Json& fallback) {
    // Each schema has limits of its own, but a request may have any number of schemas.
    if (grammar_.rules.size() > kLongestGrammar) {
      fail(ErrorCode::kInvalidArgument,
           "the tools' schemas need more than {} MiB of grammar; send fewer tools, or name one in "
           "'tool_choice'",
           kLongestGrammar >> 20);
    }
    if (work_ > kMostToolsWork) {
      fail(ErrorCode::kInvalidArgument,
           "the tools' schemas have too many combinations in all; simplify them, or name one tool "
           "in 'tool_choice'");
    }
    try {
      for (const std::string& keyword :
           append_schema_rules(grammar_.rules, rule, schema_, pointer, notation_, &work_)) {
        report(keyword);
      }
    } catch (const Error&) {
      report(pointer);
      append_schema_rules(grammar_.rules, rule, fallback, "", notation_);
    }
  }

  void add_arguments(const std::string& rule) {
    if (schema_.empty()) {
      schema_["additionalProperties"] = false;
    }
    schema_.emplace("type", "object");
    add_value(rule + "-arguments", "", {{"type", "object"}});
  }

  std::string gemma_call(const std::string& rule) {
    add_arguments(rule);
    return fmt::format("{} {} {}-arguments {}", literal(kGemmaCallOpen),
                       gbnf_literal(std::string(kGemmaCallPrefix) + tool_->name), rule,
                       literal(kGemmaCallClose));
  }

  std::string json_call(const std::string& rule) {
    add_arguments(rule);
    const bool is_bare = form_ == ToolForm::kLlama;
    const std::string head =
        fmt::format(R"({}{{"name": "{}", "{}": )", is_bare ? "" : "<tool_call>\n",
                    escape_json(tool_->name), is_bare ? "parameters" : "arguments");
    const bool has_tag = is_bare && tokens_->contains(kPythonTag);
    const std::string tag = has_tag ? fmt::format("({})? ", literal(kPythonTag)) : "";
    return fmt::format("{}{} {}-arguments {}", tag, literal(head), rule,
                       literal(is_bare ? "}" : "}\n</tool_call>"));
  }

  void report_others(const Json& schema, const std::string& pointer,
                     std::initializer_list<std::string_view> enforced) {
    if (!schema.is_object()) {
      return;
    }
    for (const auto& [keyword, value] : schema.items()) {
      if (std::ranges::count(kHarmlessKeywords, keyword) + std::ranges::count(enforced, keyword) ==
          0) {
        report(shortened_name(pointer) + (Json::json_pointer() / keyword).to_string());
      }
    }
  }

  // The value and the line break after it.
  std::string xml_value(const std::string& rule, const Json& schema, const std::string& pointer,
                        ArgumentTypes types) {
    if (!types.string) {
      add_value(rule, pointer, Json::object());
      // Templates show earlier calls' booleans as Python does, and models follow them.
      const bool is_boolean =
          types.boolean && !schema.contains("enum") && !schema.contains("const");
      return fmt::format(R"(({}{}) "\n")", rule, is_boolean ? R"( | "True" | "False")" : "");
    }
    std::vector<std::string> choices;
    if (schema.contains("enum")) {
      for (const Json& value : schema.at("enum")) {
        const std::string text = value.is_string() ? value.get<std::string>() : spaced_json(value);
        if (can_stand_bare(text)) {
          choices.push_back(gbnf_literal(text));
        }
      }
    }
    if (choices.empty()) {
      report_others(schema, pointer, {});
      return R"(bare-text "\n")";
    }
    report_others(schema, pointer, {"enum"});
    return fmt::format(R"(({}) "\n")", fmt::join(choices, " | "));
  }

  std::string xml_call(const std::string& rule) {
    report_others(schema_, "", {"properties", "required"});
    std::string body = literal(fmt::format("<tool_call>\n<function={}>\n", tool_->name));
    std::set<std::string> required;
    for (const Json& name : schema_.value("required", Json::array())) {
      if (name.is_string()) {
        required.insert(name.get<std::string>());
      }
    }
    const Json properties = schema_.value("properties", Json::object());
    const std::string value_end = literal("</parameter>\n");
    std::map<std::string, ArgumentTypes> types = types_of_arguments(tool_->parameters);
    std::size_t number = 0;
    for (const auto& [name, schema] : properties.items()) {
      if (!can_stand_bare(name, kXmlNameEnds)) {
        continue;  // If it is required, it counts as unlisted below.
      }
      const std::string pointer = (Json::json_pointer("/properties") / name).to_string();
      const bool is_required = required.erase(name) > 0;
      body += fmt::format(
          " ({} {} {}){}", literal(fmt::format("<parameter={}>\n", name)),
          xml_value(fmt::format("{}-value{}", rule, number++), schema, pointer, types[name]),
          value_end, is_required ? "" : "?");
    }
    const bool requires_unlisted = !required.empty();
    if (requires_unlisted) {
      report("/required");
    }
    if (requires_unlisted || has_unlisted(schema_)) {
      report_open_parameters();
      body += fmt::format(R"( ({} [^<>\n]+ ">\n" bare-text "\n" {})*)", literal(kParameterOpen),
                          value_end);
    }
    return body + " " + literal("</function>\n</tool_call>");
  }

  // A parameter of any name takes any text, even under a name that is listed.
  void report_open_parameters() {
    if (!schema_.value("properties", Json()).empty()) {
      report("/properties");
    }
    const Json others = schema_.value("additionalProperties", Json(true));
    if (others != true && others != Json::object()) {
      report("/additionalProperties");
    }
  }

  ToolForm form_;
  const TagTokens* tokens_;
  Notation notation_;
  const ToolDefinition* tool_ = nullptr;
  Json schema_;
  CallGrammar grammar_;
  std::size_t work_ = 0;
};

std::string root_rule(const OutputFormat& format, ToolChoice::Kind choice) {
  const bool is_bare = format.tool_form == ToolForm::kLlama;
  if (choice != ToolChoice::Kind::kAuto) {
    const bool may_repeat =
        format.parallel_calls && choice == ToolChoice::Kind::kRequired && !is_bare;
    const std::string_view more =
        format.tool_form == ToolForm::kGemma ? " call*" : R"( ("\n" call)*)";
    return fmt::format(R"("\n"{{0,2}} call{})", may_repeat ? more : "");
  }
  if (!is_bare) {
    return text_without(opening_tag(format.tool_form)) + " call?";
  }
  constexpr std::string_view kBareStart = R"({"name")";
  return fmt::format(R"(call | ({})? | {} [^\x00]*)", start_of(kBareStart),
                     departure_from(kBareStart, ""));
}

}  // namespace

CallGrammar call_grammar(const OutputFormat& format, const ToolChoice& choice,
                         const TagTokens& tokens) {
  using Kind = ToolChoice::Kind;
  if (choice.kind == Kind::kNone ||
      (choice.kind == Kind::kAuto && (format.parallel_calls || format.tools.empty()))) {
    return {};
  }
  GrammarWriter writer(format.tool_form, tokens);
  std::vector<std::string> calls;
  for (const ToolDefinition& tool : format.tools) {
    if (choice.kind != Kind::kNamed || tool.name == choice.name) {
      calls.push_back(writer.add_call(tool, calls.size()));
    }
  }
  if (calls.empty() && choice.kind == Kind::kNamed) {
    fail(ErrorCode::kInvalidArgument, "'tool_choice' names {:?}, which is not in 'tools'",
         choice.name.substr(0, 100));
  }
  if (calls.empty()) {
    fail(ErrorCode::kInvalidArgument, "'tool_choice' requires a call, but there are no 'tools'");
  }
  if (format.tool_form == ToolForm::kXml) {
    writer.add_rule("bare-text", text_without(kParameterClose));
  }
  writer.add_rule("call", fmt::format("{}", fmt::join(calls, " | ")));
  writer.add_rule("root", root_rule(format, choice.kind));
  return writer.take();
}

}  // namespace cairn
