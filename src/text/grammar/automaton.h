#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/token.h"
#include "text/grammar/grammar.h"

namespace cairn {

// Follows a grammar, which it borrows, in every way at once. A state is the set of places that the
// text so far can have reached. States and their transitions are made on first use and then cost
// one look-up.
//
// Whatever makes a state throws kInvalidArgument once the work or memory allowed is spent.
class Automaton {
 public:
  using State = std::uint16_t;
  static constexpr State kDead = 0;
  static constexpr std::size_t kMostBytes = std::size_t{4} << 20;

  // A node that takes text, or the end of the root rule, with the stack of what follows it.
  struct Place {
    Grammar::NodeId node;
    std::uint32_t stack;

    auto operator<=>(const Place&) const = default;
  };

  explicit Automaton(const Grammar& grammar);

  State start();
  State after_byte(State state, std::uint8_t byte) {
    const State known = transitions_[std::size_t{state} * kRow + byte];
    return known != kUnknown ? known : add_transition(state, byte);
  }
  // Where the token references of `state` lead, joined with `spelled`.
  State after_token(State state, Token token, State spelled);

  std::span<const Place> places(State state) const { return *states_[state]; }
  bool is_complete(State state) const;

  // A state that takes the same texts of up to `horizon` bytes, and has no count that such a text
  // cannot run out. It stays the same while a long string is written.
  State within(State state, std::uint32_t horizon);

  // Forgets every other state, and returns this one's new number.
  State keep_only(State state);
  std::size_t bytes() const { return bytes_; }
  // Counts what the caller keeps about the states, until keep_only().
  void add_bytes(std::size_t bytes);
  // Adds one token's share to the work allowed.
  void allow_more_work();

 private:
  static constexpr State kUnknown = 0xFFFF;
  static constexpr std::size_t kRow = 256;
  static constexpr std::uint32_t kEmptyStack = 0;

  // Where a rule returns to, or a counted repeat with the rounds after the present one.
  struct Frame {
    std::uint32_t below = kEmptyStack;
    Grammar::NodeId node = Grammar::kReturnNode;
    std::uint32_t rounds_needed = 0;  // kUnbounded: more than will be seen.
    std::uint32_t rounds_allowed = Grammar::kUnbounded;
    std::uint32_t depth = 0;

    auto operator<=>(const Frame&) const = default;
  };

  void clear();
  State add_transition(State state, std::uint8_t byte);
  State reach(const std::vector<Place>& seeds);
  State state_of(std::vector<Place> places);
  std::uint32_t push(Frame frame);
  State copy(std::vector<Place> places, const std::vector<Frame>& frames, std::uint32_t horizon);
  void spend(std::size_t work);

  const Grammar* grammar_;
  std::vector<Frame> frames_;  // A stack is the index of its top frame.
  std::map<Frame, std::uint32_t> stacks_;
  std::vector<const std::vector<Place>*> states_;  // The keys of numbers_.
  std::map<std::vector<Place>, State> numbers_;
  std::vector<State> transitions_;
  std::size_t bytes_ = 0;
  std::size_t work_left_;
};

}  // namespace cairn
