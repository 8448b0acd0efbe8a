#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/regex.h"

namespace cairn {

// A regular expression with its repeats written out, for where it must be run or intersected. It
// borrows the expression's sets of characters, which a repeat would copy thousands of times.
class RegexGraph {
 public:
  using State = std::uint32_t;
  static constexpr std::size_t kMostNodes = 4096;

  struct Edge {
    const CodePoints* points;
    State target;
  };

  struct Exits {
    std::vector<const Edge*> edges;
    bool may_end = false;
  };

  // Absent if it would be too large.
  static std::optional<RegexGraph> of(const Regex& regex);

  State start() const { return start_; }
  std::size_t size() const { return nodes_.size(); }
  Exits exits(std::vector<State> states) const;
  bool matches(std::u32string_view text) const;

 private:
  static constexpr State kEnd = 0;

  struct Node {
    std::optional<Edge> edge = {};
    std::vector<State> skips = {};
  };

  State add(Node node);
  State add(const Regex& regex, State next);
  bool is_full() const;

  std::vector<Node> nodes_ = {Node()};
  State start_ = kEnd;
};

}  // namespace cairn
