#include "prefix/cache_outline.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <unordered_map>

#include "prefix/held_memory.h"
#include "prefix/prefix_entry.h"

namespace cairn {
namespace {

using TreeNodes = std::vector<const TokenTree::Node*>;

// A node on the way to a listed state, or that state's own.
struct Waypoint {
  bool is_listed = false;
  std::size_t branches = 0;          // Its children that are waypoints.
  std::optional<std::size_t> shown;  // The outline's nearest node, here or above.
};

using Waypoints = std::unordered_map<const TokenTree::Node*, Waypoint>;

// Without recursion, since a long conversation is a deep chain.
TreeNodes depth_first(const TokenTree& tree) {
  TreeNodes pending;
  for (const auto& [salt, root] : tree.roots()) {
    pending.push_back(&root);
  }
  TreeNodes nodes;
  while (!pending.empty()) {
    nodes.push_back(pending.back());
    pending.pop_back();
    for (const auto& [first, child] : nodes.back()->children) {
      if (child->holder != nullptr) {
        pending.push_back(child.get());
      }
    }
  }
  return nodes;
}

Waypoints waypoints_to(const TreeNodes& states) {
  Waypoints waypoints;
  for (const TokenTree::Node* node : states) {
    bool is_new = !waypoints.contains(node);
    waypoints[node].is_listed = true;
    for (const TokenTree::Node* above = node->parent; is_new && above != nullptr;
         above = above->parent) {
      is_new = !waypoints.contains(above);
      ++waypoints[above].branches;
    }
  }
  return waypoints;
}

}  // namespace

CacheOutline outline_cache(const TokenTree& tree, std::size_t most_states) {
  const TreeNodes nodes = depth_first(tree);
  TreeNodes states;
  std::ranges::copy_if(nodes, std::back_inserter(states),
                       [](const TokenTree::Node* node) { return node->holder == node; });
  std::ranges::sort(states, std::greater(),
                    [](const TokenTree::Node* node) { return node->entry->last_used; });
  CacheOutline outline;
  outline.omitted_states = states.size() - std::min(states.size(), most_states);
  states.resize(states.size() - outline.omitted_states);

  Waypoints waypoints = waypoints_to(states);
  HeldMemory held;
  for (const TokenTree::Node* node : nodes) {
    const auto found = waypoints.find(node);
    if (found == waypoints.end() || node->parent == nullptr) {
      continue;
    }
    Waypoint& waypoint = found->second;
    waypoint.shown = waypoints.at(node->parent).shown;
    if (!waypoint.is_listed && waypoint.branches < 2) {
      continue;
    }
    OutlineNode& shown = outline.nodes.emplace_back();
    shown.parent = waypoint.shown;
    shown.length = node->length;
    waypoint.shown = outline.nodes.size() - 1;
    if (waypoint.is_listed) {
      const std::size_t before = held.bytes();
      held.add(node->entry->state);
      shown.role = node->entry->role;
      shown.bytes = HeldMemory::bytes_alone(node->entry->state);
      shown.added_bytes = held.bytes() - before;
    }
  }
  return outline;
}

}  // namespace cairn
