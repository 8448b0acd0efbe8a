#pragma once

#include <string>
#include <vector>

#include "kv/sequence_state.h"
#include "prefix/state_role.h"

namespace cairn {

struct SavedState {
  SequenceState state;
  StateRole role = StateRole::kOrdinary;
};

// A conversation as llama.cpp's /slots routes see it.
struct SavedSlot {
  std::string salt;
  std::vector<Token> tokens;
  // States of prefixes of `tokens`, the shortest first. There may be none.
  std::vector<SavedState> states;
};

}  // namespace cairn
