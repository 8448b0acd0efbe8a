#pragma once

#include <algorithm>
#include <cstddef>

namespace cairn {

// Like reserve, but doubling, so that growing a little at a time stays linear.
template <class List>
void make_room(List& list, std::size_t size) {
  if (size > list.capacity()) {
    list.reserve(std::max(size, 2 * list.capacity()));
  }
}

}  // namespace cairn
