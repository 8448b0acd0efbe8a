#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

namespace cairn {

class Tokenizer;

inline constexpr std::size_t kLongestGrammar = std::size_t{2} << 20;

// GBNF as a graph whose paths spell valid UTF-8, a byte at a time. Its size is proportional to the
// text's, whatever the repetition bounds, and no rule can begin with itself.
struct Grammar {
  using NodeId = std::uint32_t;

  // Every rule ends in this node, so a call that it follows needs no place on the stack.
  static constexpr NodeId kReturnNode = 0;
  static constexpr std::uint32_t kUnbounded = std::numeric_limits<std::uint32_t>::max();

  enum class Kind : std::uint8_t {
    kReturn,
    kBytes,       // Takes a byte along any of `count` edges, from edges[operand] on.
    kToken,       // Takes the token `operand`, whole.
    kOtherToken,  // Takes any token but that one.
    kSkip,
    kFork,      // Goes on at `operand` as well as at `next`.
    kCall,      // Runs the rule that begins at `operand`.
    kRepeat,    // Runs repeats[operand], counting its rounds.
    kRoundEnd,  // The last node of a counted body.
  };

  struct Node {
    Kind kind = Kind::kSkip;
    NodeId next = kReturnNode;
    std::uint32_t operand = 0;
    std::uint32_t count = 0;

    bool takes_token() const { return kind == Kind::kToken || kind == Kind::kOtherToken; }
    bool takes_text() const { return kind == Kind::kBytes || takes_token(); }
  };

  struct Edge {
    std::uint8_t low;
    std::uint8_t high;
    NodeId target;
  };

  // `least` is 0 for a body that may be empty, so that empty rounds need never be counted.
  struct Repeat {
    NodeId body;
    std::uint32_t least;
    std::uint32_t most;
  };

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<Repeat> repeats;
  NodeId root = kReturnNode;
};

// `tokenizer` resolves references such as <think>. Throws kInvalidArgument.
Grammar parse_gbnf(std::string_view text, const Tokenizer& tokenizer);

}  // namespace cairn
