#include "text/grammar/grammar_builder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

using Kind = Grammar::Kind;
using Node = Grammar::Node;
using Piece = GrammarBuilder::Piece;

constexpr std::size_t kMostNodesAndEdges = std::size_t{1} << 21;
constexpr unsigned kContinuation = 0x80;

// The characters that UTF-8 spells with 0 to 3 continuation bytes, and their first byte's marker.
struct Encoding {
  CodePoints::Range range;
  unsigned marker;
};
constexpr auto kEncodings = std::to_array<Encoding>({{{0, 0x7F}, 0},
                                                     {{0x80, 0x7FF}, 0xC0},
                                                     {{0x800, 0xFFFF}, 0xE0},
                                                     {{0x10000, CodePoints::kLast}, 0xF0}});

}  // namespace

GrammarBuilder::GrammarBuilder() {
  add({.kind = Kind::kReturn});
}

Grammar::NodeId GrammarBuilder::add(Node node) {
  if (grammar_.nodes.size() + grammar_.edges.size() >= kMostNodesAndEdges) {
    fail(ErrorCode::kInvalidArgument, "the grammar is too large; give it fewer or shorter rules");
  }
  grammar_.nodes.push_back(node);
  return static_cast<NodeId>(grammar_.nodes.size() - 1);
}

Grammar::NodeId GrammarBuilder::add_bytes(const Edges& edges) {
  const auto first = static_cast<std::uint32_t>(grammar_.edges.size());
  grammar_.edges.insert(grammar_.edges.end(), edges.begin(), edges.end());
  return add(
      {.kind = Kind::kBytes, .operand = first, .count = static_cast<std::uint32_t>(edges.size())});
}

Piece GrammarBuilder::nothing() {
  const NodeId node = add({});
  return {node, node};
}

Grammar::NodeId GrammarBuilder::any_tail(unsigned length, Tails& tails) {
  if (!tails[length]) {
    tails[length] = add_bytes({{kContinuation, kContinuation | 0x3F, any_tail(length - 1, tails)}});
  }
  return *tails[length];
}

// Each byte is a digit in base 64. Only the range's two ends restrict the digits that follow.
void GrammarBuilder::spell(CodePoints::Range range, unsigned tail_length, unsigned marker,
                           Tails& tails, Edges& edges) {
  const unsigned shift = 6 * tail_length;
  const char32_t tail_bits = (char32_t{1} << shift) - 1;
  for (char32_t low = range.low; low <= range.high;) {
    char32_t high = std::min<char32_t>(range.high, low | tail_bits);
    NodeId target = 0;
    if (high - low == tail_bits) {
      high = ((range.high + 1) & ~tail_bits) - 1;
      target = any_tail(tail_length, tails);
    } else {
      Edges rest;
      spell({low & tail_bits, high & tail_bits}, tail_length - 1, kContinuation, tails, rest);
      target = add_bytes(rest);
    }
    edges.push_back({static_cast<std::uint8_t>(marker | low >> shift),
                     static_cast<std::uint8_t>(marker | high >> shift), target});
    low = high + 1;
  }
}

Piece GrammarBuilder::character(const CodePoints& points) {
  const NodeId end = add({});
  Tails tails = {end};
  Edges edges;
  for (unsigned length = 0; length < kEncodings.size(); ++length) {
    const auto [limits, marker] = kEncodings[length];
    for (const auto [low, high] : points.ranges()) {
      spell({std::max(low, limits.low), std::min(high, limits.high)}, length, marker, tails, edges);
    }
  }
  return {add_bytes(edges), end};
}

Piece GrammarBuilder::token(Token token, bool negated) {
  const NodeId node = add({.kind = negated ? Kind::kOtherToken : Kind::kToken,
                           .operand = static_cast<std::uint32_t>(token)});
  return {node, node};
}

Piece GrammarBuilder::call(std::string_view rule) {
  const NodeId node = add({.kind = Kind::kCall, .operand = rule_number(rule)});
  return {node, node};
}

Piece GrammarBuilder::sequence(Piece before, Piece after) {
  grammar_.nodes[before.last].next = after.first;
  return {before.first, after.last};
}

Piece GrammarBuilder::choice(const std::vector<Piece>& alternatives) {
  const Piece end = nothing();
  NodeId first = sequence(alternatives.front(), end).first;
  for (std::size_t index = 1; index < alternatives.size(); ++index) {
    first = add({Kind::kFork, first, sequence(alternatives[index], end).first});
  }
  return {first, end.last};
}

Piece GrammarBuilder::repeat(Piece body, std::uint32_t least, std::uint32_t most) {
  if (least == 0 && most == 1) {
    return choice({body, nothing()});
  }
  if (least <= 1 && most == Grammar::kUnbounded) {
    const NodeId again = add({.kind = Kind::kFork, .operand = body.first});
    grammar_.nodes[body.last].next = again;
    return {least == 0 ? again : body.first, again};
  }
  const NodeId round_end = add({.kind = Kind::kRoundEnd});
  grammar_.nodes[body.last].next = round_end;
  const NodeId node =
      add({.kind = Kind::kRepeat, .operand = static_cast<std::uint32_t>(grammar_.repeats.size())});
  grammar_.repeats.push_back({body.first, least, most});
  return {node, node};
}

std::uint32_t GrammarBuilder::rule_number(std::string_view name) {
  const auto [entry, is_new] = numbers_.emplace(name, rules_.size());
  if (is_new) {
    rules_.push_back({name, std::nullopt});
  }
  return entry->second;
}

void GrammarBuilder::define(std::string_view rule, Piece body) {
  const std::uint32_t number = rule_number(rule);
  rules_[number].entry = body.first;
}

// Every cycle holds a fork, so each chain of skips ends.
void GrammarBuilder::bypass_skips() {
  std::vector<Node>& nodes = grammar_.nodes;
  const auto bypass = [&](NodeId& link) {
    NodeId end = link;
    while (nodes[end].kind == Kind::kSkip) {
      end = nodes[end].next;
    }
    for (NodeId passed = std::exchange(link, end); passed != end;) {
      passed = std::exchange(nodes[passed].next, end);
    }
  };
  for (Node& node : nodes) {
    bypass(node.next);
    if (node.kind == Kind::kFork) {
      bypass(node.operand);
    }
  }
  for (Grammar::Edge& edge : grammar_.edges) {
    bypass(edge.target);
  }
}

// For each node, whether the end of its rule or counted body can be reached without any text.
std::vector<bool> GrammarBuilder::find_empty_paths() const {
  const std::vector<Node>& nodes = grammar_.nodes;
  std::vector<std::pair<NodeId, NodeId>> waits;  // A node, and one that depends on it.
  std::vector<std::int8_t> missing(nodes.size(), 1);
  std::vector<NodeId> found;
  for (NodeId id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    if (node.kind == Kind::kReturn || node.kind == Kind::kRoundEnd) {
      found.push_back(id);
    } else if (!node.takes_text()) {
      waits.emplace_back(node.next, id);
    }
    if (node.kind == Kind::kFork) {
      waits.emplace_back(node.operand, id);
    } else if (node.kind == Kind::kCall) {
      waits.emplace_back(*rules_[node.operand].entry, id);
      missing[id] = 2;
    } else if (node.kind == Kind::kRepeat && grammar_.repeats[node.operand].least > 0) {
      waits.emplace_back(grammar_.repeats[node.operand].body, id);
      missing[id] = 2;
    }
  }
  std::ranges::sort(waits);
  std::vector<bool> may_be_empty(nodes.size());
  while (!found.empty()) {
    const NodeId id = found.back();
    found.pop_back();
    may_be_empty[id] = true;
    for (auto wait = std::ranges::lower_bound(waits, std::pair(id, NodeId{0}));
         wait != waits.end() && wait->first == id; ++wait) {
      if (--missing[wait->second] == 0) {
        found.push_back(wait->second);
      }
    }
  }
  return may_be_empty;
}

// A search through the nodes that can come first in each rule. It keeps its own stack, because a
// chain of rules may be as long as the grammar.
void GrammarBuilder::refuse_left_recursion(const std::vector<bool>& may_be_empty) const {
  struct Visit {
    std::uint32_t rule;
    std::vector<NodeId> pending;
  };
  std::vector<bool> is_seen(grammar_.nodes.size());
  std::vector<bool> is_open(rules_.size());
  std::vector<Visit> path;
  const auto open = [&](std::uint32_t rule) {
    if (is_open[rule]) {
      fail(ErrorCode::kInvalidArgument,
           "the grammar's rule '{}' can begin with itself; rewrite it without left recursion",
           rules_[rule].name);
    }
    is_open[rule] = true;
    path.push_back({rule, {*rules_[rule].entry}});
  };
  for (std::uint32_t rule = 0; rule < rules_.size(); ++rule) {
    for (open(rule); !path.empty();) {
      std::vector<NodeId>& pending = path.back().pending;
      if (pending.empty()) {
        is_open[path.back().rule] = false;
        path.pop_back();
        continue;
      }
      const NodeId id = pending.back();
      pending.pop_back();
      if (is_seen[id]) {
        continue;
      }
      is_seen[id] = true;
      const Node& node = grammar_.nodes[id];
      if (node.kind == Kind::kSkip) {
        pending.push_back(node.next);
      } else if (node.kind == Kind::kFork) {
        pending.insert(pending.end(), {node.next, node.operand});
      } else if (node.kind == Kind::kRepeat) {
        const Grammar::Repeat& counted = grammar_.repeats[node.operand];
        pending.push_back(counted.most > 0 ? counted.body : node.next);
        pending.push_back(counted.least == 0 ? node.next : counted.body);
      } else if (node.kind == Kind::kCall) {
        if (may_be_empty[*rules_[node.operand].entry]) {
          pending.push_back(node.next);
        }
        open(node.operand);
      }
    }
  }
}

Grammar GrammarBuilder::finish() && {
  const std::uint32_t root = rule_number("root");
  for (const Rule& rule : rules_) {
    if (!rule.entry) {
      fail(ErrorCode::kInvalidArgument, "the grammar lacks the rule '{0}'; add '{0} ::= ...'",
           rule.name);
    }
  }
  bypass_skips();
  const std::vector<bool> may_be_empty = find_empty_paths();
  for (Grammar::Repeat& counted : grammar_.repeats) {
    counted.least = may_be_empty[counted.body] ? 0 : counted.least;
  }
  refuse_left_recursion(may_be_empty);
  for (Node& node : grammar_.nodes) {
    if (node.kind == Kind::kCall) {
      node.operand = *rules_[node.operand].entry;
    }
  }
  grammar_.root = *rules_[root].entry;
  return std::move(grammar_);
}

}  // namespace cairn
