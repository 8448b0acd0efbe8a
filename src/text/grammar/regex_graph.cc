#include "text/grammar/regex_graph.h"

#include <ranges>
#include <utility>

#include "text/grammar/grammar.h"

namespace cairn {

std::optional<RegexGraph> RegexGraph::of(const Regex& regex) {
  RegexGraph graph;
  graph.start_ = graph.add(regex, kEnd);
  return graph.is_full() ? std::nullopt : std::optional(std::move(graph));
}

bool RegexGraph::is_full() const {
  return nodes_.size() > kMostNodes;
}

RegexGraph::State RegexGraph::add(Node node) {
  nodes_.push_back(std::move(node));
  return static_cast<State>(nodes_.size() - 1);
}

// Builds from the back. A repeat's body is a character or a choice, so every round adds a node.
RegexGraph::State RegexGraph::add(const Regex& regex, State next) {
  if (regex.kind == Regex::Kind::kCharacter) {
    return add({.edge = Edge{&regex.points, next}});
  }
  if (regex.kind == Regex::Kind::kSequence) {
    for (const Regex& part : regex.parts | std::views::reverse) {
      next = add(part, next);
    }
    return next;
  }
  if (regex.kind == Regex::Kind::kChoice) {
    Node fork;
    for (const Regex& part : regex.parts) {
      fork.skips.push_back(add(part, next));
    }
    return add(std::move(fork));
  }
  const Regex& body = regex.parts.front();
  State first = next;
  std::uint32_t needed = regex.least;
  if (regex.most == Grammar::kUnbounded) {
    const State again = add(Node());
    const State round = add(body, again);
    nodes_[again].skips = {round, next};
    first = needed > 0 ? round : again;
    needed -= needed > 0 ? 1 : 0;
  } else {
    for (std::uint32_t round = regex.least; round < regex.most && !is_full(); ++round) {
      first = add({.skips = {add(body, first), next}});
    }
  }
  for (; needed > 0 && !is_full(); --needed) {
    first = add(body, first);
  }
  return first;
}

RegexGraph::Exits RegexGraph::exits(std::vector<State> states) const {
  Exits found;
  std::vector<bool> is_seen(nodes_.size());
  while (!states.empty()) {
    const State state = states.back();
    states.pop_back();
    if (is_seen[state]) {
      continue;
    }
    is_seen[state] = true;
    const Node& node = nodes_[state];
    found.may_end = found.may_end || state == kEnd;
    if (node.edge) {
      found.edges.push_back(&*node.edge);
    }
    states.insert(states.end(), node.skips.begin(), node.skips.end());
  }
  return found;
}

bool RegexGraph::matches(std::u32string_view text) const {
  Exits open = exits({start_});
  for (const char32_t point : text) {
    std::vector<State> next;
    for (const Edge* edge : open.edges) {
      if (edge->points->contains(point)) {
        next.push_back(edge->target);
      }
    }
    open = exits(std::move(next));
  }
  return open.may_end;
}

}  // namespace cairn
