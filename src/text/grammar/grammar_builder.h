#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/grammar/code_points.h"
#include "text/grammar/grammar.h"

namespace cairn {

// Assembles a Grammar from pieces, each of which is used once. Rule names are borrowed. Throws
// kInvalidArgument.
class GrammarBuilder {
 public:
  // Entered at `first`; the `next` of `last` is still to be set.
  struct Piece {
    Grammar::NodeId first;
    Grammar::NodeId last;
  };

  GrammarBuilder();

  Piece nothing();
  Piece character(const CodePoints& points);
  Piece token(Token token, bool negated);
  Piece call(std::string_view rule);
  Piece sequence(Piece before, Piece after);
  Piece choice(const std::vector<Piece>& alternatives);
  Piece repeat(Piece body, std::uint32_t least, std::uint32_t most);

  // A later definition replaces an earlier one.
  void define(std::string_view rule, Piece body);
  Grammar finish() &&;

 private:
  using NodeId = Grammar::NodeId;
  using Edges = std::vector<Grammar::Edge>;
  // For 0 to 3 continuation bytes, the node that takes any and then ends the character.
  using Tails = std::array<std::optional<NodeId>, 4>;

  struct Rule {
    std::string_view name;
    std::optional<NodeId> entry;
  };

  NodeId add(Grammar::Node node);
  NodeId add_bytes(const Edges& edges);
  NodeId any_tail(unsigned length, Tails& tails);
  void spell(CodePoints::Range range, unsigned tail_length, unsigned marker, Tails& tails,
             Edges& edges);
  std::uint32_t rule_number(std::string_view name);
  void bypass_skips();
  std::vector<bool> find_empty_paths() const;
  void refuse_left_recursion(const std::vector<bool>& may_be_empty) const;

  // Until finish(), a call's operand is a rule's number.
  Grammar grammar_;
  std::vector<Rule> rules_;
  std::map<std::string_view, std::uint32_t> numbers_;
};

}  // namespace cairn
