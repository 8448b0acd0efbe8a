#include "text/grammar/rule_set.h"

#include <cctype>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "text/grammar/grammar.h"
#include "text/grammar/json_schema.h"

namespace cairn {
namespace {

// It stands before and after a rule's number. Literals and classes escape it.
constexpr char kMark = '\x01';
constexpr std::size_t kBytesAroundText = 4;

// Calls `on_text` and `on_rule` for the parts of an alternative, in order.
template <class OnText, class OnRule>
void split(std::string_view text, const OnText& on_text, const OnRule& on_rule) {
  for (std::size_t mark = 0; (mark = text.find(kMark)) != std::string_view::npos;) {
    on_text(text.substr(0, mark));
    RuleSet::Rule rule = 0;
    const char* end = std::from_chars(&text[mark + 1], text.data() + text.size(), rule).ptr;
    on_rule(rule);
    text.remove_prefix(static_cast<std::size_t>(end + 1 - text.data()));
  }
  on_text(text);
}

std::string class_member(char32_t point) {
  const auto value = static_cast<std::uint32_t>(point);
  if (value < 0x80 && std::isalnum(static_cast<int>(value)) != 0) {
    return {static_cast<char>(value)};
  }
  return value < 0x100 ? fmt::format("\\x{:02X}", value) : fmt::format("\\U{:08X}", value);
}

}  // namespace

void fail_schema_too_large() {
  fail(ErrorCode::kInvalidArgument,
       "the schema is too large or has too many combinations of anyOf and oneOf; simplify it");
}

RuleSet::Rule RuleSet::add_rule() {
  spend(1);
  rules_.emplace_back();
  return rules_.size() - 1;
}

void RuleSet::add_alternative(Rule rule, std::string text) {
  bytes_ += text.size() + kBytesAroundText;
  if (bytes_ > kLongestGrammar) {
    fail_schema_too_large();
  }
  rules_[rule].push_back(std::move(text));
}

std::string RuleSet::use(Rule rule) {
  return fmt::format("{0}{1}{0}", kMark, rule);
}

std::string RuleSet::define(const std::vector<std::string>& alternatives) {
  spend(1 + alternatives.size());
  const auto [entry, is_new] = shared_.try_emplace(alternatives);
  if (is_new) {
    entry->second = add_rule();
    for (const std::string& text : alternatives) {
      add_alternative(entry->second, text);
    }
  }
  return use(entry->second);
}

void RuleSet::spend(std::size_t work) {
  work_ += work;
  *total_work_ += work;
  if (work_ > kMostSchemaWork) {
    fail_schema_too_large();
  }
}

bool RuleSet::has_spare_work() const {
  return work_ < kMostSchemaWork / 2;
}

bool RuleSet::has_spare_room() const {
  return bytes_ < kLongestGrammar / 8 && has_spare_work();
}

// An alternative is live once every rule that it refers to has a live alternative.
std::vector<std::vector<std::string_view>> RuleSet::live_alternatives() const {
  struct Waiting {
    Rule rule;
    std::string_view text;
    std::size_t missing = 0;
  };
  std::vector<Waiting> alternatives;
  std::vector<std::vector<std::size_t>> users(rules_.size());
  std::vector<std::size_t> found;
  for (Rule rule = 0; rule < rules_.size(); ++rule) {
    for (const std::string& text : rules_[rule]) {
      Waiting waiting{rule, text};
      const auto wait_for = [&](Rule needed) {
        users[needed].push_back(alternatives.size());
        ++waiting.missing;
      };
      split(text, [](std::string_view /*plain*/) {}, wait_for);
      if (waiting.missing == 0) {
        found.push_back(alternatives.size());
      }
      alternatives.push_back(waiting);
    }
  }
  std::vector<std::vector<std::string_view>> live(rules_.size());
  for (std::size_t index = 0; index < found.size(); ++index) {
    const Waiting& alternative = alternatives[found[index]];
    live[alternative.rule].push_back(alternative.text);
    if (live[alternative.rule].size() == 1) {
      for (const std::size_t user : users[alternative.rule]) {
        if (--alternatives[user].missing == 0) {
          found.push_back(user);
        }
      }
    }
  }
  return live;
}

std::optional<std::string> RuleSet::print(Rule root, std::string_view name) const {
  const std::vector<std::vector<std::string_view>> live = live_alternatives();
  if (live[root].empty()) {
    return std::nullopt;
  }
  std::string grammar;
  std::vector<Rule> needed;
  std::vector<bool> is_needed(rules_.size());
  const auto add_text = [&](std::string_view text) {
    grammar += text;
    if (grammar.size() > kLongestGrammar) {
      fail_schema_too_large();
    }
  };
  const auto add_name = [&](Rule rule) {
    add_text(rule == root ? std::string(name) : fmt::format("{}--{}", name, rule));
    if (!is_needed[rule]) {
      is_needed[rule] = true;
      needed.push_back(rule);
    }
  };
  for (std::size_t printed = 0; printed == 0 || printed < needed.size(); ++printed) {
    const Rule rule = printed == 0 ? root : needed[printed];
    add_name(rule);
    std::string_view separator = " ::= ";
    for (const std::string_view text : live[rule]) {
      add_text(std::exchange(separator, " | "));
      split(text.empty() ? R"("")" : text, add_text, add_name);
    }
    add_text("\n");
  }
  return grammar;
}

std::string gbnf_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char byte : text) {
    if (static_cast<unsigned char>(byte) < 0x20) {
      literal += class_member(static_cast<char32_t>(byte));
    } else {
      literal += byte == '"' || byte == '\\' ? "\\" : "";
      literal += byte;
    }
  }
  return literal + '"';
}

std::string gbnf_class(const CodePoints& points) {
  std::string text = "[";
  for (const auto [low, high] : points.ranges()) {
    text += class_member(low) + (low == high ? "" : "-" + class_member(high));
  }
  return text + "]";
}

std::string gbnf_repeat(std::string_view item, std::uint32_t least, std::uint32_t most) {
  return fmt::format("({}){{{},{}}}", item, least,
                     most == Grammar::kUnbounded ? "" : std::to_string(most));
}

}  // namespace cairn
