#include "text/grammar_check.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/error.h"

namespace cairn {
namespace {

// libllama's parser recurses on brackets and on chains of rules, and writes repetitions out.
constexpr std::size_t kLongestGrammar = std::size_t{64} * 1024;
constexpr std::ptrdiff_t kMostGroups = 2048;
constexpr std::size_t kMostRepeatedBytes = std::size_t{1} << 22;

struct Item {
  std::optional<std::size_t> rule;  // Absent for literal text, a class or a token.
  bool is_optional = false;
  std::size_t bytes = 1;
};

using Sequence = std::vector<Item>;

struct Rule {
  std::string_view name;  // A group has the name of the rule that holds it.
  std::vector<Sequence> alternatives;
};

bool is_name_character(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '-';
}

// Reads only which rules refer to which, and passes over whatever is malformed.
class OutlineReader {
 public:
  explicit OutlineReader(std::string_view grammar) : rest_(grammar) {}

  std::vector<Rule> read() && {
    while (skip_space(), !rest_.empty()) {
      if (is_name_character(rest_.front())) {
        read_name();
      } else if (open_.empty()) {
        break;
      } else {
        read_symbol();
      }
    }
    return std::move(rules_);
  }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_space() {
    while (take(rest_.find_first_not_of(" \t\r\n")), rest_.starts_with('#')) {
      take(rest_.find_first_of("\r\n"));
    }
  }

  Sequence& sequence() { return rules_[open_.back()].alternatives.back(); }

  void read_name() {
    const auto length = std::ranges::find_if_not(rest_, is_name_character) - rest_.begin();
    const std::string_view name = take(static_cast<std::size_t>(length));
    const auto [entry, is_new] = named_.emplace(name, rules_.size());
    if (is_new) {
      rules_.push_back({name, {}});
    }
    skip_space();
    if (rest_.starts_with("::=")) {
      take(3);
      rules_[entry->second].alternatives.assign(1, {});
      open_.assign(1, entry->second);
    } else if (!open_.empty()) {
      sequence().push_back({entry->second});
    }
  }

  void read_symbol() {
    const char symbol = take(1).front();
    if (symbol == '"' || symbol == '[' || symbol == '<') {
      read_terminal(symbol == '[' ? ']' : symbol == '<' ? '>' : '"');
    } else if (symbol == '.') {
      sequence().emplace_back();
    } else if (symbol == '|') {
      rules_[open_.back()].alternatives.emplace_back();
    } else if (symbol == '(') {
      sequence().push_back({rules_.size()});
      rules_.push_back({rules_[open_.back()].name, {Sequence()}});
      open_.push_back(rules_.size() - 1);
    } else if (symbol == ')' && open_.size() > 1) {
      open_.pop_back();
    } else if ((symbol == '*' || symbol == '?') && !sequence().empty()) {
      sequence().back().is_optional = true;
    } else if (symbol == '{' && !sequence().empty()) {
      read_repetition(sequence().back());
    }
  }

  void read_terminal(char closer) {
    std::size_t length = 0;
    while (length < rest_.size() && rest_[length] != closer) {
      length += rest_[length] == '\\' && closer != '>' ? 2 : 1;
    }
    const bool is_empty = length == 0 || (closer == ']' && rest_.starts_with("^]"));
    sequence().push_back({std::nullopt, is_empty, length});
    take(length + 1);
  }

  std::optional<std::size_t> read_count() {
    skip_space();
    const std::string_view digits = take(rest_.find_first_not_of("0123456789"));
    std::size_t count = kMostRepeatedBytes;  // It stays so for a number too large to read.
    std::from_chars(digits.data(), digits.data() + digits.size(), count);
    skip_space();
    return digits.empty() ? std::nullopt : std::optional(std::min(count, kMostRepeatedBytes));
  }

  void read_repetition(Item& item) {
    const std::size_t least = read_count().value_or(0);
    take(rest_.starts_with(',') ? 1 : 0);
    const std::size_t most = read_count().value_or(least);
    const std::string_view name = rules_[open_.back()].name;
    if (most < least) {
      fail(ErrorCode::kInvalidArgument,
           "the grammar's rule '{}' repeats {{{},{}}} times; put the smaller number first", name,
           least, most);
    }
    item.is_optional = item.is_optional || least == 0;
    repeated_bytes_ += item.bytes * most;
    if (repeated_bytes_ > kMostRepeatedBytes) {
      fail(ErrorCode::kInvalidArgument, "the grammar's rule '{}' repeats too much; use * or +",
           name);
    }
  }

  std::string_view rest_;
  std::vector<Rule> rules_;
  std::map<std::string_view, std::size_t> named_;
  std::vector<std::size_t> open_;  // The rule being read, then its open groups.
  std::size_t repeated_bytes_ = 0;
};

// libllama finds left recursion itself, but not behind a rule that is empty only through another,
// as `space ::= " "*` is. It then grows a stack for ever.
class LeftRecursionFinder {
 public:
  explicit LeftRecursionFinder(std::vector<Rule> rules) : rules_(std::move(rules)) {}

  void check() {
    for (std::size_t rule = 0; rule < rules_.size(); ++rule) {
      may_be_empty(rule);
    }
  }

 private:
  // Visits every rule that can come first in `rule`.
  bool may_be_empty(std::size_t rule) {
    if (const auto known = known_.find(rule); known != known_.end()) {
      return known->second;
    }
    if (!entered_.insert(rule).second) {
      fail(ErrorCode::kInvalidArgument,
           "the grammar's rule '{}' can begin with itself; rewrite it without left recursion",
           rules_[rule].name);
    }
    bool empty = false;
    for (const Sequence& sequence : rules_[rule].alternatives) {
      const bool all_empty = std::ranges::all_of(sequence, [&](const Item& item) {
        return (item.rule && may_be_empty(*item.rule)) || item.is_optional;
      });
      empty = empty || all_empty;
    }
    return known_[rule] = empty;
  }

  std::vector<Rule> rules_;
  std::set<std::size_t> entered_;
  std::map<std::size_t, bool> known_;
};

}  // namespace

void check_grammar(std::string_view grammar) {
  if (grammar.size() > kLongestGrammar || std::ranges::count(grammar, '(') > kMostGroups) {
    fail(ErrorCode::kInvalidArgument,
         "the grammar is too large; keep it within {} bytes and {} opening brackets",
         kLongestGrammar, kMostGroups);
  }
  LeftRecursionFinder(OutlineReader(grammar).read()).check();
}

}  // namespace cairn
