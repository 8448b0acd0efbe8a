#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/folder.h"
#include "prefix/saved_slot.h"
#include "prefix/state_store.h"

// A conversation in one file of the user's own, which every later release must open.
// docs/state-files.md has the format.

namespace cairn {

// What a slot file is written for and checked against.
struct SlotFormat {
  std::string vocabulary;  // vocabulary_digest()
  std::size_t vocabulary_size = 0;
  std::string key;  // state_key()
  CacheLayout layout;
  std::size_t context = CacheLayout::kAnyContext;  // It must exceed the tokens read.
};

struct SavedPlace {
  std::size_t length = 0;
  StateRole role = StateRole::kOrdinary;
};

struct LoadedSlot {
  SavedSlot slot;
  // Where the file has states, whether or not they could be used.
  std::vector<SavedPlace> places;
  std::size_t bytes_read = 0;
  // Why some or all of the file's states were left out; empty if none was.
  std::string shortfall;
};

// Replaces the file whole or not at all, and returns its size. Throws kIo or kInvalidArgument.
std::size_t write_slot_file(const Folder& folder, const std::string& name, const SavedSlot& slot,
                            const SlotFormat& format);

// Yields the tokens, and the states before the first that is damaged, of another key or too large
// for `allocate`. Throws kInvalidArgument for damaged tokens or another vocabulary, and
// kContextOverflow, kNotFound or kIo, all before it allocates.
LoadedSlot read_slot_file(const Folder& folder, const std::string& name, const SlotFormat& format,
                          const AllocateState& allocate);

}  // namespace cairn
