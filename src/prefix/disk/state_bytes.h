#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "kv/sequence_state.h"
#include "prefix/disk/sections.h"

// A state's memory as files hold it. Memory is recycled between requests, so whatever a state has
// not written itself may be another user's, and never reaches a file.

namespace cairn {

// One page of a state, which must outlive it.
struct HeldPage {
  PageKind kind;
  std::size_t index = 0;
  std::size_t tokens = 0;
  const Buffer* memory = nullptr;

  bool is_full() const { return tokens == kPageTokens; }
};

// Group by group, its records and then its exact pages, each ascending.
std::vector<HeldPage> held_pages(const SequenceState& state);

// A copy with zeros beyond the page's tokens and in its padding.
std::string clean_copy(const CacheLayout& layout, const HeldPage& page);

// The recurrent layers one after another, without the padding between them.
std::size_t stored_recurrent_bytes(const CacheLayout& layout);
void write_recurrent(SectionWriter& writer, const CacheLayout& layout, const SequenceState& state);
void read_recurrent(SectionReader& reader, const CacheLayout& layout, const SequenceState& state);

}  // namespace cairn
