#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/grammar/json_schema.h"
#include "text/grammar/regex_graph.h"
#include "text/grammar/rule_set.h"
#include "text/grammar/schema.h"

namespace cairn {

// Writes rules for strings, quotes included. Where the content matters, each character has one
// spelling in JSON: itself if JSON allows that, or else its shortest escape.
class StringRules {
 public:
  // Adds to `unenforced` whatever it has to pass over.
  StringRules(RuleSet& rules, Pointers& unenforced, Notation notation);

  // These return GBNF.
  std::string satisfying(const std::vector<const Schema*>& parts, Schema::Count length);
  std::string exactly(const std::string& text) const;
  std::string key(const std::string& name) const;
  std::string key_other_than(const std::vector<std::string>& names);

  bool satisfies(const std::string& text, const Schema& schema);

 private:
  using Patterns = std::vector<const Schema::Pattern*>;

  bool is_json() const { return notation_.mark.empty(); }
  std::string quoted(const std::string& content) const;
  std::string content(const std::vector<const Schema*>& parts, Schema::Count length);
  std::string any_character();
  std::string character(const CodePoints& points);
  std::string spell(const Regex& regex);
  std::optional<std::string> intersection(const Patterns& patterns, Schema::Count length);
  const std::optional<RegexGraph>& graph_of(const Schema::Pattern& pattern);

  RuleSet* rules_;
  Pointers* unenforced_;
  Notation notation_;
  Schema::Pattern unmarked_;  // Text without the notation's mark.
  std::map<CodePoints, std::string> characters_;
  std::map<const Schema::Pattern*, std::optional<RegexGraph>> graphs_;
};

}  // namespace cairn
