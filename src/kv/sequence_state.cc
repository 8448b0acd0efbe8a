#include "kv/sequence_state.h"

namespace cairn {

std::size_t SequenceState::bytes() const {
  std::size_t total = recurrent_ ? recurrent_->size() : 0;
  for (const std::vector<PageRef>& pages : pages_) {
    for (const PageRef& page : pages) {
      total += page ? page->size() : 0;
    }
  }
  return total;
}

}  // namespace cairn
