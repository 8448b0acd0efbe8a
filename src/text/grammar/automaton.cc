#include "text/grammar/automaton.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

using Kind = Grammar::Kind;
using State = Automaton::State;

// Work is counted, not timed, so that a request fails alike on every machine. A unit is one
// comparison of a byte with an edge. What a token leaves unused is saved, up to a limit.
constexpr std::size_t kWorkPerToken = std::size_t{1} << 20;
constexpr std::size_t kMostSavedWork = 24 * kWorkPerToken;
constexpr std::size_t kLookUpWork = 24;

constexpr std::uint32_t kDeepestStack = 4096;
constexpr std::size_t kMapEntryBytes = 96;

[[noreturn]] void fail_ambiguous() {
  fail(ErrorCode::kInvalidArgument,
       "the grammar or schema can read this answer in too many ways at once; make its "
       "alternatives differ earlier");
}

std::uint32_t one_less(std::uint32_t rounds) {
  return rounds == 0 || rounds == Grammar::kUnbounded ? rounds : rounds - 1;
}

}  // namespace

Automaton::Automaton(const Grammar& grammar) : grammar_(&grammar), work_left_(kMostSavedWork) {
  clear();
}

void Automaton::clear() {
  frames_.assign(1, {});
  stacks_.clear();
  states_.clear();
  numbers_.clear();
  transitions_.clear();
  bytes_ = 0;
  state_of({});
}

State Automaton::start() {
  return reach({{grammar_->root, kEmptyStack}});
}

bool Automaton::is_complete(State state) const {
  return state != kDead && places(state).front().node == Grammar::kReturnNode;
}

State Automaton::add_transition(State state, std::uint8_t byte) {
  // No edge begins or ends between these, so they all lead where `byte` does.
  int low = 0;
  int high = kRow - 1;
  std::vector<Place> seeds;
  for (const Place place : places(state)) {
    const Grammar::Node& node = grammar_->nodes[place.node];
    spend(1 + node.count);
    if (node.kind != Kind::kBytes) {
      continue;
    }
    for (const Grammar::Edge& edge : std::span(grammar_->edges).subspan(node.operand, node.count)) {
      if (edge.high < byte) {
        low = std::max(low, edge.high + 1);
      } else if (edge.low > byte) {
        high = std::min(high, edge.low - 1);
      } else {
        low = std::max<int>(low, edge.low);
        high = std::min<int>(high, edge.high);
        seeds.push_back({edge.target, place.stack});
      }
    }
  }
  const State next = seeds.empty() ? kDead : reach(seeds);
  State* row = &transitions_[std::size_t{state} * kRow];
  std::fill(row + low, row + high + 1, next);
  return next;
}

State Automaton::after_token(State state, Token token, State spelled) {
  std::vector<Place> seeds;
  spend(places(state).size());
  for (const Place place : places(state)) {
    const Grammar::Node& node = grammar_->nodes[place.node];
    if (node.takes_token() && std::cmp_equal(node.operand, token) == (node.kind == Kind::kToken)) {
      seeds.push_back({node.next, place.stack});
    }
  }
  if (seeds.empty()) {
    return spelled;
  }
  seeds.insert(seeds.end(), places(spelled).begin(), places(spelled).end());
  return reach(seeds);
}

// Everything that `seeds` lead to without taking text.
State Automaton::reach(const std::vector<Place>& seeds) {
  struct Step {
    Place place;
    bool in_new_round;  // If that round ends here it was empty, and leads nowhere new.
  };
  std::vector<Step> pending;
  pending.reserve(seeds.size());
  for (const Place seed : seeds) {
    pending.push_back({seed, false});
  }
  std::vector<Place> reached;
  std::unordered_set<std::uint64_t> seen;
  while (!pending.empty()) {
    const auto [place, in_new_round] = pending.back();
    pending.pop_back();
    spend(kLookUpWork);
    const Grammar::Node& node = grammar_->nodes[place.node];
    if (node.takes_text() || (node.kind == Kind::kReturn && place.stack == kEmptyStack)) {
      reached.push_back(place);
      continue;
    }
    if (!seen.insert(std::uint64_t{place.node} << 33 | place.stack << 1 | (in_new_round ? 1 : 0))
             .second) {
      continue;
    }
    const auto go = [&](Grammar::NodeId next, std::uint32_t stack) {
      pending.push_back({{next, stack}, in_new_round});
    };
    const auto leave_or_repeat = [&](Frame frame) {
      const Grammar::Node& repeat = grammar_->nodes[frame.node];
      if (frame.rounds_needed == 0) {
        go(repeat.next, frame.below);
      }
      if (frame.rounds_allowed > 0) {
        frame.rounds_needed = one_less(frame.rounds_needed);
        frame.rounds_allowed = one_less(frame.rounds_allowed);
        pending.push_back({{grammar_->repeats[repeat.operand].body, push(frame)}, true});
      }
    };
    const Frame top = frames_[place.stack];
    if (node.kind == Kind::kReturn) {
      go(top.node, top.below);
    } else if (node.kind == Kind::kCall) {
      const bool is_last = node.next == Grammar::kReturnNode;
      go(node.operand, is_last ? place.stack : push({place.stack, node.next}));
    } else if (node.kind == Kind::kRepeat) {
      const Grammar::Repeat& repeat = grammar_->repeats[node.operand];
      leave_or_repeat({place.stack, place.node, repeat.least, repeat.most});
    } else if (node.kind == Kind::kRoundEnd) {
      if (!in_new_round) {
        leave_or_repeat(top);
      }
    } else {
      go(node.next, place.stack);
      if (node.kind == Kind::kFork) {
        go(node.operand, place.stack);
      }
    }
  }
  return state_of(std::move(reached));
}

State Automaton::state_of(std::vector<Place> places) {
  static_assert(kMostBytes / (kRow * sizeof(State)) < kUnknown);
  spend(kLookUpWork * (1 + places.size()));
  std::ranges::sort(places);
  places.erase(std::unique(places.begin(), places.end()), places.end());
  if (const auto known = numbers_.find(places); known != numbers_.end()) {
    return known->second;
  }
  add_bytes(kMapEntryBytes + places.size() * sizeof(Place) + kRow * sizeof(State));
  const auto entry = numbers_.emplace(places, static_cast<State>(states_.size())).first;
  states_.push_back(&entry->first);
  transitions_.resize(transitions_.size() + kRow, kUnknown);
  return entry->second;
}

std::uint32_t Automaton::push(Frame frame) {
  spend(kLookUpWork);
  frame.depth = frames_[frame.below].depth + 1;
  if (frame.depth > kDeepestStack) {
    fail(ErrorCode::kInvalidArgument,
         "the answer is nested more than {} rules deep; limit the recursion of the grammar or "
         "schema",
         kDeepestStack);
  }
  const auto [entry, is_new] = stacks_.try_emplace(frame, frames_.size());
  if (is_new) {
    frames_.push_back(frame);
    add_bytes(kMapEntryBytes);
  }
  return entry->second;
}

// `places` have their stacks in `frames`, which may be frames_.
State Automaton::copy(std::vector<Place> places, const std::vector<Frame>& frames,
                      std::uint32_t horizon) {
  std::unordered_map<std::uint32_t, std::uint32_t> copies = {{kEmptyStack, kEmptyStack}};
  std::vector<std::uint32_t> uncopied;
  for (Place& place : places) {
    for (std::uint32_t stack = place.stack; !copies.contains(stack); stack = frames[stack].below) {
      uncopied.push_back(stack);
    }
    for (; !uncopied.empty(); uncopied.pop_back()) {
      Frame frame = frames[uncopied.back()];
      frame.below = copies[frame.below];
      // Each round takes a byte at least.
      for (std::uint32_t* rounds : {&frame.rounds_needed, &frame.rounds_allowed}) {
        *rounds = *rounds >= horizon ? Grammar::kUnbounded : *rounds;
      }
      copies[uncopied.back()] = push(frame);
    }
    place.stack = copies[place.stack];
  }
  return state_of(std::move(places));
}

State Automaton::within(State state, std::uint32_t horizon) {
  return copy(*states_[state], frames_, horizon);
}

State Automaton::keep_only(State state) {
  std::vector<Place> kept = *states_[state];
  const std::vector<Frame> frames = std::move(frames_);
  clear();
  return copy(std::move(kept), frames, Grammar::kUnbounded);
}

void Automaton::add_bytes(std::size_t bytes) {
  bytes_ += bytes;
  if (bytes_ > kMostBytes) {
    fail_ambiguous();
  }
}

void Automaton::allow_more_work() {
  work_left_ = std::min(work_left_ + kWorkPerToken, kMostSavedWork);
}

void Automaton::spend(std::size_t work) {
  if (work > work_left_) {
    fail_ambiguous();
  }
  work_left_ -= work;
}

}  // namespace cairn
