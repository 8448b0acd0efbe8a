#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"

namespace cairn {

struct PrefixEntry;

// A radix tree of token sequences for each salt. It compares tokens, never hashes, and a walk
// takes time in proportion to the sequence. Every leaf has an entry, and a node with an entry
// stays where it is in memory.
class TokenTree {
 public:
  struct Node {
    std::vector<Token> edge;  // From its parent; empty in a root.
    std::size_t length = 0;   // Of the sequence that ends here.
    Node* parent = nullptr;
    const std::string* salt = nullptr;
    std::map<Token, std::unique_ptr<Node>> children;
    PrefixEntry* entry = nullptr;
    // The length of the last prompt that ran along its edge.
    std::size_t latest_prompt = 0;
    // Some node that holds a state, here or below; null if none does.
    Node* holder = nullptr;
  };

  struct Match {
    std::size_t length = 0;
    Node* node = nullptr;  // Whose edge holds the last common token; null if there is none.
  };

  Match match(const std::string& salt, std::span<const Token> tokens) const;
  // The node of `tokens` (at least one), which the caller must give an entry.
  Node& insert(const std::string& salt, std::span<const Token> tokens);
  // Takes away the node's entry, which holds no state, and the nodes that were there only for it.
  void remove(Node& node);

  static void gained_state(Node& node);
  static void lost_state(Node& node);

  // By salt.
  const std::map<std::string, Node>& roots() const { return roots_; }
  // On all edges.
  std::size_t token_count() const { return token_count_; }

 private:
  static Node& split(Node& node, std::size_t kept);
  static void join_with_child(Node& node);

  std::map<std::string, Node> roots_;
  std::size_t token_count_ = 0;
};

}  // namespace cairn
