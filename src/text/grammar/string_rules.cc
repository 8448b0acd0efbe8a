#include "text/grammar/string_rules.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace cairn {
namespace {

constexpr std::size_t kMostIntersectionEdges = 16384;
constexpr std::size_t kMostIntersectedPatterns = 8;
constexpr std::size_t kRangesPerEdge = 64;
// Running a graph costs about one of RuleSet's units of work for this many nodes.
constexpr std::size_t kNodesPerWork = 32;

CodePoints needing_escapes() {
  return CodePoints({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
}

CodePoints allowed_in_bare_keys() {
  return ~CodePoints({{0, ' '},
                      {'"', '"'},
                      {',', ','},
                      {':', ':'},
                      {'<', '<'},
                      {'[', '['},
                      {']', ']'},
                      {'{', '{'},
                      {'}', '}'}});
}

// Text that lacks `mark`: any starts of it, each broken off by another start or by other text.
Regex text_without(std::string_view mark) {
  const auto escaped = [&](std::size_t at) { return fmt::format("\\x{:02X}", mark[at]); };
  std::string start;
  std::string departure = fmt::format("[^{}{}]", escaped(0), escaped(mark.size() - 1));
  for (std::size_t at = mark.size() - 2; at > 0; --at) {
    start = fmt::format("({}{})?", escaped(at), start);
    departure = fmt::format("([^{0}{1}]|{1}{2})", escaped(0), escaped(at), departure);
  }
  return parse_regex(
             fmt::format("^([^{0}]|({0}{1})*{0}{2})*({0}{1})*$", escaped(0), start, departure))
      .value_or(Regex{.kind = Regex::Kind::kChoice});
}

// Where several graphs are, after some number of characters.
struct Position {
  std::vector<RegexGraph::State> states;
  std::uint32_t length = 0;

  auto operator<=>(const Position&) const = default;
};

struct Move {
  CodePoints points;
  Position target;
};

// A pair counts once, and more if its sets of characters are large.
std::size_t work_to_join(const std::vector<Move>& moves, const RegexGraph::Exits& exits) {
  std::size_t ranges = 0;
  for (const Move& move : moves) {
    ranges += move.points.ranges().size() * exits.edges.size();
  }
  for (const RegexGraph::Edge* edge : exits.edges) {
    ranges += edge->points->ranges().size() * moves.size();
  }
  return moves.size() * exits.edges.size() + ranges / kRangesPerEdge;
}

// with_length() visits and copies a node once for each level above it.
std::size_t work_to_fit(const Regex& regex, std::size_t depth = 1) {
  std::size_t work = depth * (1 + regex.points.ranges().size() / kRangesPerEdge);
  for (const Regex& part : regex.parts) {
    work += work_to_fit(part, depth + 1);
  }
  return work;
}

// The moves in which one more graph can join.
std::vector<Move> joined(const std::vector<Move>& moves, const RegexGraph::Exits& exits) {
  std::vector<Move> both;
  for (const Move& move : moves) {
    for (const RegexGraph::Edge* edge : exits.edges) {
      if (CodePoints points = move.points & *edge->points; !points.empty()) {
        both.push_back({std::move(points), move.target});
        both.back().target.states.push_back(edge->target);
      }
    }
  }
  return both;
}

}  // namespace

StringRules::StringRules(RuleSet& rules, Pointers& unenforced, Notation notation)
    : rules_(&rules), unenforced_(&unenforced), notation_(std::move(notation)) {
  if (!is_json()) {
    unmarked_.regex = text_without(notation_.mark);
  }
}

std::string StringRules::quoted(const std::string& content) const {
  return fmt::format("{0} {1} {0}", is_json() ? R"("\"")" : notation_.mark_rule, content);
}

std::string StringRules::exactly(const std::string& text) const {
  if (is_json()) {
    return gbnf_literal(Schema::Json(text).dump());
  }
  // There are no escapes, the mark would end the string, and no token may spell a zero byte.
  const bool can_be_written =
      text.find('\0') == std::string::npos && text.find(notation_.mark) == std::string::npos;
  return can_be_written ? quoted(gbnf_literal(text)) : rules_->define({});
}

std::string StringRules::key(const std::string& name) const {
  const auto is_allowed = [allowed = allowed_in_bare_keys()](char32_t point) {
    return allowed.contains(point);
  };
  const bool is_bare =
      !is_json() && !name.empty() && std::ranges::all_of(code_points_of(name), is_allowed);
  return is_bare ? gbnf_literal(name) : exactly(name);
}

std::string StringRules::satisfying(const std::vector<const Schema*>& parts, Schema::Count length) {
  if (length.least > length.most) {
    return rules_->define({});
  }
  return rules_->define({quoted(content(parts, length))});
}

std::string StringRules::content(const std::vector<const Schema*>& parts, Schema::Count length) {
  Patterns patterns;
  if (!is_json()) {
    patterns.push_back(&unmarked_);  // First, so that it holds even if the others cannot.
  }
  for (const Schema* part : parts) {
    for (const Schema::Pattern& pattern : part->patterns) {
      patterns.push_back(&pattern);
    }
  }
  if (patterns.empty()) {
    return gbnf_repeat(any_character(), length.least, length.most);
  }
  const Regex& first = patterns.front()->regex;
  const bool has_length = length.least > 0 || length.most != Grammar::kUnbounded;
  rules_->spend(has_length ? work_to_fit(first) / 4 : 0);
  const std::optional<Regex> fitted = with_length(first, length.least, length.most);
  if (fitted && patterns.size() == 1) {
    return spell(*fitted);
  }
  if (std::optional<std::string> all = intersection(patterns, length)) {
    return std::move(*all);
  }
  for (const Schema::Pattern* pattern : std::span(patterns).subspan(1)) {
    unenforced_->insert(pattern->pointer);
  }
  for (const Schema* part : parts) {
    if (!fitted && part->length.least > 0) {
      unenforced_->insert(part->pointer + "/minLength");
    }
    if (!fitted && part->length.most != Grammar::kUnbounded) {
      unenforced_->insert(part->pointer + "/maxLength");
    }
  }
  return spell(fitted ? *fitted : first);
}

// A surrogate is written only as half of a pair, and the pair counts as one character.
std::string StringRules::any_character() {
  const std::string hex = "[0-9a-fA-F]";
  return rules_->define(
      {gbnf_class(~needing_escapes()), R"("\\" ["\\/bfnrt])",
       fmt::format(R"("\\u" ([0-9a-cA-CefEF] {0} | [dD] [0-7]) {0} {0})", hex),
       fmt::format(R"("\\u" [dD] [89abAB] {0} {0} "\\u" [dD] [c-fC-F] {0} {0})", hex)});
}

std::string StringRules::character(const CodePoints& points) {
  rules_->spend(points.ranges().size());
  std::string& rule = characters_[points];
  if (!rule.empty()) {
    return rule;
  }
  if (!is_json()) {
    const bool can_be_written = !(points & ~CodePoints::only(0)).empty();
    return rule = can_be_written ? gbnf_class(points) : rules_->define({});
  }
  std::vector<std::string> escapes;
  const CodePoints escaped = points & needing_escapes();
  for (const auto [low, high] : escaped.ranges()) {
    for (char32_t point = low; point <= high; ++point) {
      const std::string quoted = Schema::Json(std::string(1, static_cast<char>(point))).dump();
      escapes.push_back(gbnf_literal(quoted.substr(2, quoted.size() - 3)));
    }
  }
  std::vector<std::string> spellings;
  if (!escapes.empty()) {
    spellings.push_back(R"("\\" )" + rules_->define(escapes));
  }
  if (const CodePoints plain = points & ~needing_escapes(); !plain.empty()) {
    spellings.push_back(gbnf_class(plain));
  }
  return rule = rules_->define(spellings);
}

std::string StringRules::spell(const Regex& regex) {
  if (regex.kind == Regex::Kind::kCharacter) {
    return character(regex.points);
  }
  rules_->spend(1);
  std::vector<std::string> parts;
  parts.reserve(regex.parts.size());
  for (const Regex& part : regex.parts) {
    parts.push_back(spell(part));
  }
  if (regex.kind == Regex::Kind::kRepeat) {
    return gbnf_repeat(parts.front(), regex.least, regex.most);
  }
  if (regex.kind == Regex::Kind::kChoice && parts.size() != 1) {
    return rules_->define(parts);
  }
  return fmt::to_string(fmt::join(parts, " "));
}

const std::optional<RegexGraph>& StringRules::graph_of(const Schema::Pattern& pattern) {
  const auto [entry, is_new] = graphs_.try_emplace(&pattern);
  if (is_new) {
    entry->second = RegexGraph::of(pattern.regex);
    rules_->spend(kNodesPerWork * (entry->second ? entry->second->size() : RegexGraph::kMostNodes));
  }
  return entry->second;
}

// One rule for each position that the patterns and the length can be in together.
std::optional<std::string> StringRules::intersection(const Patterns& patterns,
                                                     Schema::Count length) {
  if (!rules_->has_spare_room() || patterns.size() > kMostIntersectedPatterns) {
    return std::nullopt;
  }
  std::vector<const RegexGraph*> graphs;
  std::vector<Position> positions(1);
  for (const Schema::Pattern* pattern : patterns) {
    const std::optional<RegexGraph>& graph = graph_of(*pattern);
    if (!graph) {
      return std::nullopt;
    }
    graphs.push_back(&*graph);
    positions[0].states.push_back(graph->start());
  }
  std::map<Position, RuleSet::Rule> numbers = {{positions[0], rules_->add_rule()}};
  std::vector<std::pair<RuleSet::Rule, std::string>> alternatives;
  std::size_t edges = 0;
  for (std::size_t index = 0; index < positions.size(); ++index) {
    const Position position = positions[index];
    const RuleSet::Rule rule = numbers[position];
    std::vector<Move> moves;
    if (position.length < length.most) {
      // With no upper bound, lengths beyond the lower one are all alike.
      const bool counts = length.most != Grammar::kUnbounded || position.length < length.least;
      moves.push_back({CodePoints::all(), {{}, position.length + (counts ? 1 : 0)}});
    }
    bool may_end = position.length >= length.least;
    for (std::size_t graph = 0; graph < graphs.size(); ++graph) {
      const RegexGraph::Exits exits = graphs[graph]->exits({position.states[graph]});
      const std::size_t pairs = work_to_join(moves, exits);
      edges += pairs + graphs[graph]->size() / (8 * kNodesPerWork);
      if (edges > kMostIntersectionEdges) {
        return std::nullopt;
      }
      rules_->spend(4 * pairs);
      may_end = may_end && exits.may_end;
      moves = joined(moves, exits);
    }
    if (may_end) {
      alternatives.emplace_back(rule, "");
    }
    for (const Move& move : moves) {
      const auto [target, is_new] = numbers.try_emplace(move.target);
      if (is_new) {
        target->second = rules_->add_rule();
        positions.push_back(move.target);
      }
      alternatives.emplace_back(rule, character(move.points) + " " + RuleSet::use(target->second));
    }
  }
  for (auto& [rule, text] : alternatives) {
    rules_->add_alternative(rule, std::move(text));
  }
  return RuleSet::use(numbers[positions[0]]);
}

// A rule for each prefix of a name. Once a string departs from all of them it is free.
std::string StringRules::key_other_than(const std::vector<std::string>& names) {
  if (names.empty() && is_json()) {
    return satisfying({}, {});
  }
  struct Prefix {
    RuleSet::Rule rule;
    std::map<char32_t, std::size_t> longer = {};
    bool is_name = false;
  };
  std::vector<Prefix> prefixes = {{rules_->add_rule()}};
  for (const std::string& name : names) {
    rules_->spend(kNodesPerWork * name.size());
    std::size_t at = 0;
    for (const char32_t point : code_points_of(name)) {
      at = prefixes[at].longer.try_emplace(point, prefixes.size()).first->second;
      if (at == prefixes.size()) {
        prefixes.push_back({rules_->add_rule()});
      }
    }
    prefixes[at].is_name = true;
  }
  const CodePoints allowed = is_json() ? CodePoints::all() : allowed_in_bare_keys();
  prefixes[0].is_name = prefixes[0].is_name || !is_json();  // A bare key is never empty.
  const std::string rest = (is_json() ? any_character() : character(allowed)) + "*";
  for (const Prefix& prefix : prefixes) {
    std::vector<CodePoints::Range> taken;
    for (const auto [point, longer] : prefix.longer) {
      taken.push_back({point, point});
      rules_->add_alternative(prefix.rule, character(CodePoints::only(point) & allowed) + " " +
                                               RuleSet::use(prefixes[longer].rule));
    }
    rules_->add_alternative(prefix.rule,
                            character(~CodePoints(std::move(taken)) & allowed) + " " + rest);
    if (!prefix.is_name) {
      rules_->add_alternative(prefix.rule, "");
    }
  }
  const std::string name = RuleSet::use(prefixes[0].rule);
  return is_json() ? rules_->define({quoted(name)}) : name;
}

bool StringRules::satisfies(const std::string& text, const Schema& schema) {
  rules_->spend(text.size() / kNodesPerWork);
  const std::u32string points = code_points_of(text);
  if (points.size() < schema.length.least || points.size() > schema.length.most) {
    return false;
  }
  return std::ranges::all_of(schema.patterns, [&](const Schema::Pattern& pattern) {
    const std::optional<RegexGraph>& graph = graph_of(pattern);
    if (!graph) {
      unenforced_->insert(pattern.pointer);
      return true;
    }
    rules_->spend(points.size() * (1 + graph->size() / kNodesPerWork));
    return graph->matches(points);
  });
}

}  // namespace cairn
