#include "prefix/token_tree.h"

#include <new>
#include <utility>

namespace cairn {

TokenTree::Match TokenTree::match(const std::string& salt, std::span<const Token> tokens) const {
  const auto root = roots_.find(salt);
  Match found;
  const Node* node = root == roots_.end() ? nullptr : &root->second;
  while (node != nullptr && found.length == node->length && found.length < tokens.size()) {
    const auto child = node->children.find(tokens[found.length]);
    if (child == node->children.end()) {
      break;
    }
    node = found.node = child->second.get();
    found.length += common_length(node->edge, tokens.subspan(found.length));
  }
  return found;
}

TokenTree::Node& TokenTree::insert(const std::string& salt, std::span<const Token> tokens) {
  auto [length, node] = match(salt, tokens);
  if (node == nullptr) {
    const auto root = roots_.try_emplace(salt).first;
    node = &root->second;
    node->salt = &root->first;
  } else if (length < node->length) {
    node = &split(*node, length - node->parent->length);
  }
  if (length == tokens.size()) {
    return *node;
  }
  const auto rest = tokens.subspan(length);
  try {
    auto leaf = std::make_unique<Node>();
    leaf->edge.assign(rest.begin(), rest.end());
    leaf->length = tokens.size();
    leaf->parent = node;
    leaf->salt = node->salt;
    Node& added = *node->children.emplace(rest.front(), std::move(leaf)).first->second;
    token_count_ += rest.size();
    return added;
  } catch (const std::bad_alloc&) {
    // It may be a root or a fork that was made only for the leaf.
    if (node->entry == nullptr) {
      remove(*node);
    }
    throw;
  }
}

// Returns a new parent that takes the first `kept` tokens of the node's edge.
TokenTree::Node& TokenTree::split(Node& node, std::size_t kept) {
  const auto middle = node.edge.begin() + static_cast<std::ptrdiff_t>(kept);
  std::vector<Token> rest(middle, node.edge.end());
  auto upper = std::make_unique<Node>();
  upper->edge.assign(node.edge.begin(), middle);
  upper->length = node.parent->length + kept;
  upper->parent = node.parent;
  upper->salt = node.salt;
  upper->latest_prompt = node.latest_prompt;
  upper->holder = node.holder;
  std::unique_ptr<Node>& below = upper->children[rest.front()];

  std::unique_ptr<Node>& place = node.parent->children.at(node.edge.front());
  node.edge = std::move(rest);
  node.parent = upper.get();
  below = std::exchange(place, std::move(upper));
  return *place;
}

void TokenTree::join_with_child(Node& node) {
  Node& child = *node.children.begin()->second;
  try {
    child.edge.insert(child.edge.begin(), node.edge.begin(), node.edge.end());
  } catch (const std::bad_alloc&) {
    return;  // The path is as good in two edges, and remove() must not fail.
  }
  child.parent = node.parent;
  std::unique_ptr<Node> kept = std::move(node.children.begin()->second);
  child.parent->children.at(child.edge.front()) = std::move(kept);
}

void TokenTree::remove(Node& node) {
  node.entry = nullptr;
  Node* spare = &node;
  while (spare->parent != nullptr && spare->entry == nullptr && spare->children.empty()) {
    const Token first = spare->edge.front();
    token_count_ -= spare->edge.size();
    spare = spare->parent;
    spare->children.erase(first);
  }
  if (spare->parent == nullptr) {
    if (spare->children.empty()) {
      roots_.erase(roots_.find(*spare->salt));
    }
  } else if (spare->entry == nullptr && spare->children.size() == 1) {
    join_with_child(*spare);
  }
}

void TokenTree::gained_state(Node& node) {
  node.holder = &node;
  // A node's own state is the nearest to any cut above it, so it is never displaced.
  for (Node* above = node.parent; above != nullptr && above->holder != above;
       above = above->parent) {
    above->holder = &node;
  }
}

void TokenTree::lost_state(Node& node) {
  for (Node* above = &node; above != nullptr; above = above->parent) {
    if (above->holder != &node) {
      continue;
    }
    above->holder = nullptr;
    for (const auto& [first, child] : above->children) {
      if (child->holder != nullptr) {
        above->holder = child->holder;
        break;
      }
    }
  }
}

}  // namespace cairn
