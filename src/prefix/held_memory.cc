#include "prefix/held_memory.h"

#include <new>
#include <ranges>

namespace cairn {
namespace {

std::size_t bookkeeping_bytes(const SequenceState& state) {
  std::size_t bytes = 2 * state.tokens().size_bytes();
  for (const PageKind kind : state.kinds()) {
    bytes += state.pages(kind).size_bytes();
  }
  return bytes;
}

template <class Visit>
void for_each_buffer(const SequenceState& state, const Visit& visit) {
  for (const PageKind kind : state.kinds()) {
    for (const PageRef& page : state.pages(kind)) {
      if (page) {
        visit(*page);
      }
    }
  }
  if (state.recurrent()) {
    visit(*state.recurrent());
  }
}

}  // namespace

std::size_t HeldMemory::bytes_alone(const SequenceState& state) {
  return state.bytes() + bookkeeping_bytes(state);
}

std::size_t HeldMemory::unshared_bytes(const SequenceState& state) {
  std::size_t bytes = state.recurrent().use_count() == 1 ? state.recurrent()->size() : 0;
  for (const PageKind kind : state.kinds()) {
    for (const PageRef& page : state.pages(kind) | std::views::reverse) {
      // Whoever shares a page shares those before it, or has dropped them from a window or tail.
      if (page.use_count() > 1) {
        break;
      }
      bytes += page ? page->size() : 0;
    }
  }
  return bytes;
}

void HeldMemory::add(const SequenceState& state) {
  // Whatever can throw comes before the first count.
  try {
    for_each_buffer(state, [&](const Buffer& buffer) { holders_.try_emplace(&buffer); });
  } catch (const std::bad_alloc&) {
    std::erase_if(holders_, [](const auto& holder) { return holder.second == 0; });
    throw;
  }
  for_each_buffer(
      state, [&](const Buffer& buffer) { bytes_ += holders_[&buffer]++ == 0 ? buffer.size() : 0; });
  bytes_ += bookkeeping_bytes(state);
  tokens_ += state.length();
}

void HeldMemory::remove(const SequenceState& state) {
  for_each_buffer(state, [&](const Buffer& buffer) {
    if (--holders_[&buffer] == 0) {
      holders_.erase(&buffer);
      bytes_ -= buffer.size();
    }
  });
  bytes_ -= bookkeeping_bytes(state);
  tokens_ -= state.length();
}

}  // namespace cairn
